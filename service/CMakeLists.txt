# Newer cpp-httplib headers call libcrypto, which their pkg-config file does not name.
pkg_check_modules(ServiceLibraries REQUIRED IMPORTED_TARGET
                  CLI11 cpp-httplib libcrypto spdlog tomlplusplus)
pkg_check_modules(Prometheus REQUIRED IMPORTED_TARGET GLOBAL prometheus-cpp-core)

penstock_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(penstock_service STATIC ${sources})
target_link_libraries(penstock_service PUBLIC penstock_pipeline PkgConfig::Prometheus
                                       PRIVATE PkgConfig::ServiceLibraries)
set_source_files_properties(version.cpp PROPERTIES
                            COMPILE_DEFINITIONS PENSTOCK_VERSION="${PROJECT_VERSION}")

add_executable(penstock main.cpp)
target_link_libraries(penstock PRIVATE penstock_service penstock_plugins)
