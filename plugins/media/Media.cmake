# The decoders. NVDEC and nvJPEG are loaded at run time, so the build needs only their headers.
pkg_check_modules(Libav REQUIRED IMPORTED_TARGET GLOBAL libavformat libavcodec libavutil libswscale)
penstock_sources(media media)

if(PENSTOCK_CUDA)
  pkg_check_modules(Nvcodec REQUIRED IMPORTED_TARGET ffnvcodec>=11)
  target_link_libraries(penstock_plugins PRIVATE PkgConfig::Nvcodec)
  # scripts/fetch-nvjpeg puts it in the build folder if the toolkit has none.
  find_path(NVJPEG_INCLUDE_DIR nvjpeg.h
            HINTS ${CUDAToolkit_INCLUDE_DIRS} "${PROJECT_BINARY_DIR}/nvjpeg/include")
endif()
if(PENSTOCK_CUDA AND NVJPEG_INCLUDE_DIR)
  set_source_files_properties(media/decoders/gpu_decoders.cpp PROPERTIES
                              COMPILE_DEFINITIONS PENSTOCK_WITH_NVJPEG)
  set_source_files_properties(
    media/decoders/nvjpeg_cuda.cpp PROPERTIES COMPILE_OPTIONS
    "-isystem${NVJPEG_INCLUDE_DIR};-isystem$<JOIN:${CUDAToolkit_INCLUDE_DIRS},;-isystem>")
else()
  list(FILTER media EXCLUDE REGEX "nvjpeg_cuda\\.cpp$")
endif()
target_sources(penstock_plugins PRIVATE ${media})
