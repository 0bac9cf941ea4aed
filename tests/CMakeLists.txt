find_package(GTest REQUIRED)

# One test program for each layer, from all the sources in its folder.
function(penstock_tests layer)
  penstock_sources(sources ${layer})
  if(sources)
    add_executable(test-${layer} ${sources})
    target_link_libraries(test-${layer} PRIVATE ${ARGN} GTest::gtest_main)
    add_test(NAME ${layer} COMMAND test-${layer})
    set_tests_properties(${layer} PROPERTIES TIMEOUT 600)
  endif()
endfunction()

penstock_tests(pipeline penstock_pipeline)
if(PENSTOCK_RUNTIME_ONLY)
  return()
endif()

penstock_tests(kernels penstock_kernels)

penstock_tests(plugins penstock_plugins)

penstock_tests(service penstock_service)
