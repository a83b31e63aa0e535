# Stand-ins for drivers and devices. Each mocks/<name>/ becomes <build>/mocks/libgradine_mock_<name>.so.
#
# They test the compiler and the runtime, so they share no code with either, but for AMD's decoder. What is in a `guest`
# folder is not built here: a mock compiles it along with the kernels, and reads it from the source tree.

file(GLOB host_sources CONFIGURE_DEPENDS mocks/host/*.cpp)
add_library(gradine_mock_host STATIC ${host_sources} src/support/disk_cache.cpp src/support/environment.cpp
  src/support/process.cpp)
target_include_directories(gradine_mock_host PUBLIC mocks include)
target_compile_definitions(gradine_mock_host PRIVATE GRADINE_MOCK_SOURCES="${PROJECT_SOURCE_DIR}/mocks")
# Sanitizers lose track of a stack that is switched.
target_compile_options(gradine_mock_host PUBLIC -fno-sanitize=all)
target_link_libraries(gradine_mock_host PUBLIC gradine_internal Threads::Threads ${CMAKE_DL_LIBS})

add_custom_target(gradine_mocks)
file(GLOB mock_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/mocks mocks/*/*.cpp mocks/amd/rdna3/*.cpp)
list(TRANSFORM mock_files REPLACE "/.*" "" OUTPUT_VARIABLE mock_names)
list(REMOVE_DUPLICATES mock_names)
list(REMOVE_ITEM mock_names host)
foreach(name IN LISTS mock_names)
  file(GLOB mock_sources CONFIGURE_DEPENDS mocks/${name}/*.cpp)
  add_library(gradine_mock_${name} MODULE ${mock_sources})
  set_target_properties(gradine_mock_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mocks)
  target_link_libraries(gradine_mock_${name} PRIVATE gradine_mock_host)
  target_link_options(gradine_mock_${name} PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic LINKER:--no-undefined)
  add_dependencies(gradine_mocks gradine_mock_${name})
endforeach()

# The RDNA3 emulator decodes with the compiler's instruction library, which is tested against llvm-mc on its own.
file(GLOB rdna3_sources CONFIGURE_DEPENDS mocks/amd/rdna3/*.cpp)
file(GLOB rdna3_isa_sources CONFIGURE_DEPENDS src/backends/amd/isa/*.cpp)
target_sources(gradine_mock_amd PRIVATE ${rdna3_sources} ${rdna3_isa_sources})
# Its speed comes from loops over 32 lanes becoming vector code. The tests of CPU:X86 need AVX2 as well.
set(rdna3_options -ftree-vectorize -fpeel-loops -fno-math-errno -fno-trapping-math)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND rdna3_options -march=x86-64-v3 -mtune=icelake-client)  # the tuning copies 32 bytes at a time
endif()
set_source_files_properties(${rdna3_sources} PROPERTIES COMPILE_OPTIONS "${rdna3_options}")
