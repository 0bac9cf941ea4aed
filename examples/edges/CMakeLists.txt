cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "CMake's own default does not optimise.")
project(Edges LANGUAGES CXX)

# With nvcc, the same source gives the CUDA kernel too.
find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc PATHS /usr/local/cuda/bin)
if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES "75-virtual;90" CACHE STRING "GPUs to compile for")
  enable_language(CUDA)
  set_source_files_properties(edges.cpp PROPERTIES LANGUAGE CUDA)
  add_compile_options(-std=c++20 --expt-relaxed-constexpr)
else()
  message(STATUS "Edges: no nvcc, so building for the CPU only")
endif()

find_package(Penstock REQUIRED)
add_library(edges MODULE edges.cpp)
target_link_libraries(edges PRIVATE Penstock::plugin)
