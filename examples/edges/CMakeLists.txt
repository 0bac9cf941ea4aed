cmake_minimum_required(VERSION 3.25)
project(Edges LANGUAGES CXX)

find_package(Penstock REQUIRED)
add_library(edges MODULE edges.cpp)
target_link_libraries(edges PRIVATE Penstock::plugin)
