# Models. ONNX Runtime and cuDNN are loaded at run time, so the build needs only their headers, which
# scripts/fetch-onnxruntime and scripts/fetch-cudnn put in the build folder.
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  execute_process(COMMAND "${PROJECT_SOURCE_DIR}/scripts/fetch-onnxruntime" --headers
                          "${PROJECT_BINARY_DIR}")
endif()
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h
          HINTS "${PROJECT_BINARY_DIR}/onnxruntime-headers" ENV ONNXRUNTIME_ROOT
          PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session onnxruntime)
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  message(FATAL_ERROR "ONNX Runtime's headers could not be fetched: name their folder in "
                      "ONNXRUNTIME_INCLUDE_DIR")
endif()

# ONNX's own schema, as Protocol Buffers have compiled it.
pkg_check_modules(Protobuf REQUIRED IMPORTED_TARGET GLOBAL protobuf)
find_library(ONNX_PROTO onnx_proto REQUIRED)
add_library(penstock_onnx INTERFACE)
target_compile_definitions(penstock_onnx INTERFACE ONNX_ML=1 ONNX_NAMESPACE=onnx)
target_link_libraries(penstock_onnx INTERFACE "${ONNX_PROTO}" PkgConfig::Protobuf)

penstock_sources(models models)
if(PENSTOCK_CUDA)
  set(fetched "${PROJECT_BINARY_DIR}/cudnn")
  find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS} "${fetched}/include")
  find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h HINTS "${fetched}-frontend/include")
endif()
if(PENSTOCK_CUDA AND CUDNN_INCLUDE_DIR AND CUDNN_FRONTEND_INCLUDE_DIR)
  set(PENSTOCK_WITH_CUDNN ON PARENT_SCOPE)
  set_property(SOURCE models/provider.cpp APPEND PROPERTY COMPILE_DEFINITIONS PENSTOCK_WITH_CUDNN)
  set(includes "${CUDNN_FRONTEND_INCLUDE_DIR}" "${CUDNN_INCLUDE_DIR}" ${CUDAToolkit_INCLUDE_DIRS})
  list(TRANSFORM includes PREPEND -isystem)
  # The frontend takes minutes to optimise fully, and is not called while jobs run.
  set_property(SOURCE models/cudnn/library_cuda.cpp APPEND PROPERTY COMPILE_OPTIONS ${includes} -O1)
else()
  list(FILTER models EXCLUDE REGEX "/cudnn/[^/]*_cuda\\.cpp$")
  message(STATUS "Penstock: building without cuDNN")
endif()
target_sources(penstock_plugins PRIVATE ${models})
target_link_libraries(penstock_plugins PRIVATE "${ONNX_PROTO}" PkgConfig::Protobuf)
set_property(SOURCE models/onnx/graph.cpp models/onnx/inputs.cpp models/onnx/onnx_file.cpp
             APPEND PROPERTY COMPILE_DEFINITIONS ONNX_ML=1 ONNX_NAMESPACE=onnx)
set_property(SOURCE ${models} APPEND PROPERTY COMPILE_OPTIONS "-isystem${ONNXRUNTIME_INCLUDE_DIR}")

# If the library has been fetched, it is installed with the programs.
install(FILES "${PROJECT_BINARY_DIR}/onnxruntime/libonnxruntime.so.1"
              "${PROJECT_BINARY_DIR}/onnxruntime/libonnxruntime_providers_shared.so"
              "${PROJECT_BINARY_DIR}/onnxruntime/libonnxruntime_providers_cuda.so"
              "${PROJECT_BINARY_DIR}/onnxruntime/libonnxruntime_providers_tensorrt.so"
        DESTINATION lib/penstock OPTIONAL)
install(FILES "${PROJECT_BINARY_DIR}/onnxruntime/LICENSE"
              "${PROJECT_BINARY_DIR}/onnxruntime/ThirdPartyNotices.txt"
        DESTINATION share/doc/penstock/onnxruntime OPTIONAL)
