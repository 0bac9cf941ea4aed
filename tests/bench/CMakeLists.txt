find_package(nlohmann_json REQUIRED)
pkg_check_modules(CLI11 REQUIRED IMPORTED_TARGET CLI11)
pkg_check_modules(BenchLibraries REQUIRED IMPORTED_TARGET
                  ffnvcodec libavcodec libavformat libavutil libcurl libturbojpeg)

penstock_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/peers/")
if(PENSTOCK_CUDA AND NVJPEG_INCLUDE_DIR)
  set_property(SOURCE bare/jpeg.cpp PROPERTY COMPILE_DEFINITIONS PENSTOCK_WITH_NVJPEG)
  set_property(SOURCE bare/nvjpeg_cuda.cpp PROPERTY COMPILE_OPTIONS "-isystem${NVJPEG_INCLUDE_DIR}")
else()
  list(FILTER sources EXCLUDE REGEX "nvjpeg_cuda\\.cpp$")
endif()
add_executable(penstock-bench ${sources})
target_link_libraries(penstock-bench PRIVATE
  test-stage-list test-onnx-writer penstock_service penstock_plugins penstock_opencv nlohmann_json::nlohmann_json
  PkgConfig::BenchLibraries PkgConfig::CLI11 PkgConfig::GStreamer ${CMAKE_DL_LIBS}
  $<TARGET_NAME_IF_EXISTS:CUDA::cudart_static>)
if(PENSTOCK_WITH_CUDNN)
  set_property(SOURCE detect/profile.cpp PROPERTY COMPILE_DEFINITIONS PENSTOCK_WITH_CUDNN)
endif()
# The fleet and archive benchmarks run it.
add_dependencies(penstock-bench penstock)
