# ONNX Runtime is loaded at run time, so the build needs nothing of it. If
# scripts/fetch-onnxruntime has put it beside the programs, it is installed with them.
install(FILES "${PROJECT_BINARY_DIR}/onnxruntime/libonnxruntime.so.1"
              "${PROJECT_BINARY_DIR}/onnxruntime/libonnxruntime_providers_shared.so"
              "${PROJECT_BINARY_DIR}/onnxruntime/libonnxruntime_providers_cuda.so"
              "${PROJECT_BINARY_DIR}/onnxruntime/libonnxruntime_providers_tensorrt.so"
        DESTINATION lib/penstock OPTIONAL)
install(FILES "${PROJECT_BINARY_DIR}/onnxruntime/LICENSE"
              "${PROJECT_BINARY_DIR}/onnxruntime/ThirdPartyNotices.txt"
        DESTINATION share/doc/penstock/onnxruntime OPTIONAL)
