# Builds each example against an installed Gradine:
#
#     cmake --install build --prefix /tmp/gradine
#     cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=/tmp/gradine
#     cmake --build build/examples
cmake_minimum_required(VERSION 3.22)
project(gradine_examples LANGUAGES CXX)

find_package(gradine 0.1 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE gradine::gradine)
endforeach()
