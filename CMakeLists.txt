cmake_minimum_required(VERSION 3.25)
project(Penstock VERSION 0.1.0 LANGUAGES CXX)

include(cmake/Options.cmake)

# Where the scripts leave libraries that the programs load by name.
list(APPEND CMAKE_BUILD_RPATH "${PROJECT_BINARY_DIR}/nvjpeg/lib" "${PROJECT_BINARY_DIR}/cudnn/lib")

add_subdirectory(pipeline)
if(NOT PENSTOCK_RUNTIME_ONLY)
  add_subdirectory(kernels)
  add_subdirectory(plugins)
  add_subdirectory(service)
  include(cmake/Install.cmake)
endif()

if(PENSTOCK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
