# Debian ships OpenCV's CMake package only with all of its modules, so these two are found by hand.
find_path(OPENCV_INCLUDE_DIR opencv2/imgproc.hpp PATH_SUFFIXES opencv4 REQUIRED)
find_library(OPENCV_CORE opencv_core REQUIRED)
find_library(OPENCV_IMGPROC opencv_imgproc REQUIRED)
add_library(penstock_opencv INTERFACE)
target_include_directories(penstock_opencv SYSTEM INTERFACE "${OPENCV_INCLUDE_DIR}")
target_link_libraries(penstock_opencv INTERFACE "${OPENCV_IMGPROC}" "${OPENCV_CORE}")

penstock_sources(sources .)
add_library(penstock_kernels STATIC ${sources})
target_link_libraries(penstock_kernels PRIVATE penstock_opencv)
# The CPU twins count on loops being unrolled and vectorised.
target_compile_options(penstock_kernels PRIVATE
                       "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-O3>")
# Then a host with FMA makes the same taps and averages as a GPU.
set_source_files_properties(preprocess/area.cpp preprocess/plan.cpp
                            PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
if(PENSTOCK_CUDA)
  target_link_libraries(penstock_kernels PRIVATE CUDA::cudart_static CUDA::cufft)
  # Then both twins round alike, and keep the same boxes and taps.
  set_source_files_properties(detect/detect.cu preprocess/crop.cu
                              PROPERTIES COMPILE_OPTIONS --fmad=false)
endif()
