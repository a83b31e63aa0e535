# The extension module. Outside a wheel build, <build>/python/gradine is an importable package.

if(NOT SKBUILD AND NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)

set(package_dir ${PROJECT_BINARY_DIR}/python/gradine)
file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS python/bindings/*.cpp)
if(binding_sources)
  nanobind_add_module(gradine_python NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE ${binding_sources})
  set_target_properties(gradine_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package_dir})
  target_include_directories(gradine_python PRIVATE python)
  target_link_libraries(gradine_python PRIVATE gradine gradine_internal)
  target_link_options(gradine_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

if(NOT SKBUILD)
  # Links, so that an edit to a Python file needs no build.
  file(GLOB_RECURSE old_links ${package_dir}/*)
  foreach(link IN LISTS old_links)
    if(IS_SYMLINK ${link})
      file(REMOVE ${link})
    endif()
  endforeach()
  file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python/gradine
       python/gradine/*.py python/gradine/*.pyi python/gradine/*.typed)
  foreach(file IN LISTS package_files)
    get_filename_component(folder ${package_dir}/${file} DIRECTORY)
    file(MAKE_DIRECTORY ${folder})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/gradine/${file} ${package_dir}/${file} SYMBOLIC)
  endforeach()
endif()
