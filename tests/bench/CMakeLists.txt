find_package(nlohmann_json REQUIRED)
pkg_check_modules(CLI11 REQUIRED IMPORTED_TARGET CLI11)
pkg_check_modules(BenchLibraries REQUIRED IMPORTED_TARGET ffnvcodec libavcodec libavutil libcurl)

penstock_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/peers/")
add_executable(penstock-bench ${sources})
target_link_libraries(penstock-bench PRIVATE
  test-stage-list penstock_service penstock_plugins penstock_opencv nlohmann_json::nlohmann_json
  PkgConfig::BenchLibraries PkgConfig::CLI11 PkgConfig::GStreamer ${CMAKE_DL_LIBS}
  $<TARGET_NAME_IF_EXISTS:CUDA::cudart_static>)
# The fleet benchmark runs it.
add_dependencies(penstock-bench penstock)
