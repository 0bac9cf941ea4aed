find_package(GTest REQUIRED)

add_library(test-stage-list STATIC support/stage_list.cpp)
target_link_libraries(test-stage-list PUBLIC penstock_pipeline)
add_library(test-harness STATIC support/harness.cpp)
target_link_libraries(test-harness PUBLIC test-stage-list GTest::gtest)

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

penstock_tests(pipeline test-harness $<TARGET_NAME_IF_EXISTS:CUDA::cudart_static>)
if(PENSTOCK_RUNTIME_ONLY)
  return()
endif()

penstock_tests(kernels penstock_kernels penstock_opencv $<TARGET_NAME_IF_EXISTS:CUDA::cudart_static>)

add_library(test-onnx-writer STATIC support/onnx_writer.cpp)
target_link_libraries(test-onnx-writer PRIVATE penstock_onnx penstock_plugins)

penstock_tests(plugins test-harness test-onnx-writer penstock_plugins penstock_opencv
               PkgConfig::GStreamer PkgConfig::Libav)
if(PENSTOCK_WITH_CUDNN)
  set_property(SOURCE plugins/lowering_fixture.cpp PROPERTY COMPILE_DEFINITIONS PENSTOCK_WITH_CUDNN)
endif()

penstock_tests(service penstock_service)

add_subdirectory(bench)
add_subdirectory(fuzz)
