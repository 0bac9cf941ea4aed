pkg_check_modules(ServiceLibraries REQUIRED IMPORTED_TARGET
                  CLI11 glib-2.0 libmicrohttpd prometheus-cpp-core tomlplusplus)

# The status page goes into the binary as string literals.
file(GLOB page_files CONFIGURE_DEPENDS http/page/*.html http/page/*.css http/page/*.js http/page/*.svg)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
foreach(file IN LISTS page_files)
  cmake_path(GET file FILENAME name)
  file(READ "${file}" text)
  string(APPEND page_entries "      {\"${name}\", R\"page(${text})page\"},\n")
endforeach()
configure_file(http/page_files.cpp.in page_files.cpp @ONLY)

penstock_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(penstock_service STATIC ${sources} "${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp")
target_link_libraries(penstock_service PUBLIC penstock_pipeline
                      PRIVATE penstock_store PkgConfig::ServiceLibraries)
set_source_files_properties(version.cpp PROPERTIES
                            COMPILE_DEFINITIONS PENSTOCK_VERSION="${PROJECT_VERSION}")

add_executable(penstock main.cpp)
target_link_libraries(penstock PRIVATE penstock_service penstock_plugins)
