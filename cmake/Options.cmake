# Build options, and the flags that all layers share.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# In host code, nvcc 12.0 silently drops the designated initialisers that follow a skipped member.
set(oldest_cuda 12.1)
set(PENSTOCK_CUDA AUTO CACHE STRING "Build the CUDA device: ON, OFF, or AUTO if nvcc is found")
if(PENSTOCK_CUDA STREQUAL "AUTO")
  include("${CMAKE_CURRENT_LIST_DIR}/ProbeNvcc.cmake")
  penstock_probe_nvcc(PENSTOCK_CUDA)
endif()
option(PENSTOCK_ALL_GPUS "Build machine code for every GPU from Turing on, as packages do" OFF)
option(PENSTOCK_TESTS "Build the tests and benchmarks" ON)
option(PENSTOCK_RUNTIME_ONLY "Build only pipeline/ and its tests" OFF)
option(PENSTOCK_WERROR "Treat warnings as errors" OFF)
set(PENSTOCK_SANITIZE "" CACHE STRING "Value for -fsanitize, such as thread or address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
include_directories("${PROJECT_SOURCE_DIR}")

# Designated initialisers leave members to their defaults on purpose.
set(warnings -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
    -Wno-missing-field-initializers)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings};-Wpedantic>")
if(PENSTOCK_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror>"
                      "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings;-Xcompiler=-Werror>")
endif()

if(PENSTOCK_SANITIZE)
  add_compile_options(-fsanitize=${PENSTOCK_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=${PENSTOCK_SANITIZE})
endif()

if(PENSTOCK_CUDA)
  # Machine code for Hopper, and PTX that the driver compiles for any other GPU from Turing on.
  # That is quick to build. PENSTOCK_ALL_GPUS overrides it.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES "75-virtual;90" CACHE STRING "GPUs to compile for")
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit ${oldest_cuda} REQUIRED)
  if(PENSTOCK_ALL_GPUS)
    include("${CMAKE_CURRENT_LIST_DIR}/AllGpus.cmake")
    penstock_all_gpus(CMAKE_CUDA_ARCHITECTURES)
  endif()
  set(CMAKE_CUDA_STANDARD 20)
  if(CMAKE_VERSION VERSION_LESS 3.25.2) # Debian 12 has 3.25.1, which does not know the flag.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  add_compile_definitions(PENSTOCK_WITH_CUDA)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-lineinfo;-Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers>")
  message(STATUS "Penstock: building with CUDA ${CUDAToolkit_VERSION} for ${CMAKE_CUDA_ARCHITECTURES}")
else()
  message(STATUS "Penstock: building for the CPU only")
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# Sets `out` to the sources under `folder`. Those that end in .cu or _cuda.cpp need CUDA.
function(penstock_sources out folder)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS "${folder}/*.cpp" "${folder}/*.cu")
  if(NOT PENSTOCK_CUDA)
    list(FILTER found EXCLUDE REGEX "(\\.cu|_cuda\\.cpp)$")
  endif()
  set(${out} ${found} PARENT_SCOPE)
endfunction()
