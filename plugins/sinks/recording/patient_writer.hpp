#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>

#include "plugins/sources/descriptor.hpp"
#include "plugins/sources/gstreamer/handles.hpp"

namespace penstock::gst {

/// Writes in the place of a `filesink`, which gives up on a disk that is full. This tries again
/// until the disk takes the data, so the pipeline only stalls, and its file has no hole. It writes
/// on GStreamer's thread, and any thread may call it.
class PatientWriter {
 public:
  /// Before the pipeline starts. `path` is the element's location. Null unless that is a regular
  /// file, since a pipe or a device has no disk to wait for.
  static std::shared_ptr<PatientWriter> take_over(GstElement* filesink, const std::string& path);

  explicit PatientWriter(std::string path);

  /// Throws `SinkWaits` while the disk refuses the data.
  void check() const;
  /// The same, and also while a write has not returned.
  void check_returned() const;
  /// It no longer tries again, so that the pipeline can stop.
  void give_up() { giving_up_.request_stop(); }

 private:
  GstPadProbeReturn take(GstPad* pad, GstPadProbeInfo* info);
  void write(GstPad* pad, GstBuffer* buffer);

  const std::string path_;
  const Descriptor file_;
  std::uint64_t position_ = 0;  ///< GStreamer's thread's.
  std::atomic<int> error_{0};
  std::atomic<bool> is_writing_{false};
  std::stop_source giving_up_;
};

}  // namespace penstock::gst
