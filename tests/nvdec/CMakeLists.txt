# GStreamer's real NVDEC elements over a mock of the driver, so that all but the decoding itself is
# tested without a GPU. The mock takes both of the names that GStreamer loads.
foreach(name cuda nvcuvid)
  add_library(mock-${name} SHARED ${name}_mock.cpp)
  set_target_properties(mock-${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION 1)
endforeach()
target_link_libraries(mock-nvcuvid PRIVATE mock-cuda)

add_executable(mock-nvdec-test nvdec_test.cpp)
target_link_options(mock-nvdec-test PRIVATE LINKER:--no-as-needed)
target_link_libraries(mock-nvdec-test PRIVATE
  mock-cuda mock-nvcuvid penstock_plugins PkgConfig::GStreamer GTest::gtest_main)
add_test(NAME nvdec COMMAND mock-nvdec-test)
set_tests_properties(nvdec PROPERTIES TIMEOUT 600)
