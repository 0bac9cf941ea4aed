add_library(penstock_plugins STATIC "${CMAKE_CURRENT_BINARY_DIR}/builtin.cpp")
target_link_libraries(penstock_plugins PUBLIC penstock_pipeline)

# Adds the type in `path`, a .cpp file without its ending or a folder, and the libraries it needs.
# For stages/motion, that code defines `void penstock::add_motion(Registry&)`.
function(penstock_plugin path)
  cmake_path(GET path FILENAME name)
  if(IS_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/${path}")
    penstock_sources(sources "${path}")
  else()
    set(sources "${path}.cpp")
  endif()
  target_sources(penstock_plugins PRIVATE ${sources})
  target_link_libraries(penstock_plugins PRIVATE ${ARGN})
  set(declarations "${declarations}void add_${name}(Registry&);\n" PARENT_SCOPE)
  set(calls "${calls}  add_${name}(registry);\n" PARENT_SCOPE)
endfunction()

find_package(nlohmann_json REQUIRED)

# Sources
pkg_check_modules(GStreamer REQUIRED IMPORTED_TARGET GLOBAL
                  gstreamer-video-1.0>=1.22 gstreamer-app-1.0 gstreamer-rtsp-1.0 gstreamer-sdp-1.0
                  gio-2.0)
penstock_sources(shared_by_sources sources/gstreamer)
penstock_sources(file_readers sources/files)
penstock_sources(rtsp_client sources/rtsp)
target_sources(penstock_plugins PRIVATE
               ${shared_by_sources} ${file_readers} ${rtsp_client}
               sources/block_writer.cpp sources/descriptor.cpp
               sources/input_file.cpp sources/polled_file.cpp sources/timeline.cpp)
target_sources(penstock_plugins PRIVATE sources/start_time.cpp sources/time_in_name.cpp)
penstock_plugin(sources/audio PkgConfig::GStreamer)
penstock_plugin(sources/records nlohmann_json::nlohmann_json)
pkg_check_modules(Pcap REQUIRED IMPORTED_TARGET libpcap)
find_library(CSV_LIBRARY csv REQUIRED) # libcsv has no file for pkg-config.
penstock_plugin(sources/samples PkgConfig::GStreamer PkgConfig::Pcap ${CSV_LIBRARY}
                nlohmann_json::nlohmann_json)
include(media/Media.cmake)
penstock_plugin(sources/video PkgConfig::GStreamer PkgConfig::Libav penstock_kernels ${CMAKE_DL_LIBS})

target_sources(penstock_plugins PRIVATE field_path.cpp sample_values.cpp)

# Stages
target_sources(penstock_plugins PRIVATE stages/fields.cpp)
penstock_plugin(stages/image_stats penstock_kernels)
penstock_plugin(stages/motion penstock_kernels)
target_sources(penstock_plugins PRIVATE stages/picture_maker.cpp)
penstock_plugin(stages/preprocess penstock_kernels)
penstock_plugin(stages/crop penstock_kernels)
target_sources(penstock_plugins PRIVATE stages/sample_input.cpp stages/settling.cpp
                                        stages/sliding_stage.cpp)
penstock_plugin(stages/envelope penstock_kernels)
penstock_plugin(stages/filter penstock_kernels)
penstock_plugin(stages/signal_stats penstock_kernels)
penstock_plugin(stages/spectrum penstock_kernels)
penstock_plugin(stages/trigger)
penstock_plugin(stages/python nlohmann_json::nlohmann_json penstock_opencv)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS stages/python/worker.py)
file(READ stages/python/worker.py worker_text)
configure_file(stages/python/worker_text.cpp.in worker_text.cpp @ONLY)
target_sources(penstock_plugins PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/worker_text.cpp")
include(models/Models.cmake)
penstock_plugin(stages/classify)
penstock_plugin(stages/detect penstock_kernels penstock_opencv)
penstock_plugin(stages/embed penstock_kernels)
penstock_plugin(stages/infer ${CMAKE_DL_LIBS})
penstock_plugin(stages/count)
penstock_plugin(stages/track penstock_opencv)

# The service uses this too, without the types.
pkg_check_modules(Sqlite REQUIRED IMPORTED_TARGET GLOBAL sqlite3)
add_library(penstock_store STATIC store/database.cpp)
target_link_libraries(penstock_store PUBLIC penstock_pipeline PkgConfig::Sqlite)

# Sinks
penstock_plugin(sinks/jsonl nlohmann_json::nlohmann_json)
penstock_plugin(sinks/prometheus)
pkg_check_modules(Mqtt REQUIRED IMPORTED_TARGET libmosquitto libcrypto)
penstock_sources(shared_by_remote_sinks sinks/spool)
target_sources(penstock_plugins PRIVATE ${shared_by_remote_sinks})
penstock_plugin(sinks/mqtt PkgConfig::Mqtt penstock_store)
pkg_check_modules(Curl REQUIRED IMPORTED_TARGET libcurl>=7.87)
penstock_plugin(sinks/webhook PkgConfig::Curl)
pkg_check_modules(Kafka REQUIRED IMPORTED_TARGET rdkafka)
penstock_plugin(sinks/kafka PkgConfig::Kafka)
penstock_sources(shared_by_recorders sinks/recording)
target_sources(penstock_plugins PRIVATE ${shared_by_recorders})
penstock_plugin(sinks/clips PkgConfig::GStreamer nlohmann_json::nlohmann_json)
penstock_plugin(sinks/annotated_video PkgConfig::GStreamer penstock_opencv)
penstock_plugin(sinks/history penstock_store)

# Pictures with their objects, lines and zones, for the `video` sink and for snapshots.
pkg_check_modules(Jpeg REQUIRED IMPORTED_TARGET libturbojpeg)
penstock_plugin(drawing penstock_opencv PkgConfig::Jpeg)

configure_file(builtin.cpp.in builtin.cpp @ONLY)
