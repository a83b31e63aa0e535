# A project outside Gradine's build, which check.sh builds against an installed copy.
cmake_minimum_required(VERSION 3.22)
project(outside LANGUAGES CXX)

find_package(gradine 0.1 REQUIRED)
add_executable(outside main.cpp)
target_link_libraries(outside PRIVATE gradine::gradine)
