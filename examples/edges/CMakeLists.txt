cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "CMake's own default does not optimise.")
project(Edges LANGUAGES CXX)

find_package(Penstock REQUIRED)
add_library(edges MODULE edges.cpp)
target_link_libraries(edges PRIVATE Penstock::plugin)
