penstock_sources(sources .)
add_library(penstock_pipeline STATIC ${sources})
target_link_libraries(penstock_pipeline PUBLIC Threads::Threads)
if(PENSTOCK_CUDA)
  target_link_libraries(penstock_pipeline PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
  list(JOIN CMAKE_CUDA_ARCHITECTURES ", " architectures)
  set_source_files_properties(device/survey_cuda.cpp PROPERTIES
                              COMPILE_DEFINITIONS PENSTOCK_CUDA_ARCHITECTURES="${architectures}")
endif()
