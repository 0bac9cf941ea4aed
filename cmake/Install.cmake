# What `cmake --install` and the Debian package hold. Paths are relative, so a prefix can be moved.

include(CMakePackageConfigHelpers)

# A plugin links to nothing of ours: it finds the interface's functions in the running program.
target_link_options(penstock PRIVATE "LINKER:--export-dynamic-symbol=_Z*8penstock*")
# The loader's own folders may not have the CUDA Toolkit's cuFFT.
set_target_properties(penstock PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

# Where the toolkit has no nvJPEG, the one that scripts/fetch-nvjpeg brought goes with the program.
set(nvjpeg "${PROJECT_BINARY_DIR}/nvjpeg/lib/libnvjpeg.so.${CUDAToolkit_VERSION_MAJOR}")
if(PENSTOCK_CUDA AND EXISTS "${nvjpeg}")
  install(FILES "${nvjpeg}" DESTINATION lib/penstock)
  install(FILES "${PROJECT_BINARY_DIR}/nvjpeg/License.txt" DESTINATION share/doc/penstock/nvjpeg)
  set_property(TARGET penstock APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../lib/penstock")
endif()

# The same for cuDNN.
if(PENSTOCK_CUDA AND EXISTS "${PROJECT_BINARY_DIR}/cudnn/lib")
  install(DIRECTORY "${PROJECT_BINARY_DIR}/cudnn/lib/" DESTINATION lib/penstock
          FILES_MATCHING PATTERN "libcudnn*")
  install(FILES "${PROJECT_BINARY_DIR}/cudnn/License.txt" DESTINATION share/doc/penstock/cudnn)
  set_property(TARGET penstock APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../lib/penstock")
endif()

add_library(plugin INTERFACE)
target_include_directories(plugin INTERFACE "$<INSTALL_INTERFACE:include/penstock>")
target_compile_features(plugin INTERFACE cxx_std_20)

install(TARGETS penstock RUNTIME DESTINATION bin)
install(TARGETS plugin EXPORT Penstock)
install(EXPORT Penstock NAMESPACE Penstock:: FILE PenstockConfig.cmake DESTINATION lib/cmake/Penstock)
write_basic_package_version_file(PenstockConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/PenstockConfigVersion.cmake" DESTINATION lib/cmake/Penstock)
install(DIRECTORY pipeline/api DESTINATION include/penstock/pipeline FILES_MATCHING PATTERN "*.hpp")
install(DIRECTORY config DESTINATION share/penstock FILES_MATCHING PATTERN "*.toml"
        PATTERN "*.state" EXCLUDE)
install(DIRECTORY examples DESTINATION share/penstock PATTERN "build" EXCLUDE
        PATTERN "*.state" EXCLUDE)
install(DIRECTORY docs DESTINATION share/doc/penstock)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/penstock)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME penstock)
set(CPACK_PACKAGE_CONTACT "The Penstock project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "turns many cameras and sensors into records, on one GPU")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Motion, objects, counts, spectra and alarms from video and sample streams,\nset up by one TOML file.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION video)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_PROJECT_CONFIG_FILE "${CMAKE_CURRENT_LIST_DIR}/Package.cmake")
if(PENSTOCK_CUDA AND NOT PENSTOCK_ALL_GPUS)
  list(JOIN CMAKE_CUDA_ARCHITECTURES ", " CPACK_PENSTOCK_ONLY_GPUS)
endif()
# These are loaded at run time, where dpkg-shlibdeps does not see them.
string(JOIN ", " CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates glib-networking tzdata gstreamer1.0-libav
       gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-bad
       gstreamer1.0-plugins-ugly)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "python3, python3-numpy") # For the python stage.
include(CPack)
