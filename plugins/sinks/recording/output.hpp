#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <future>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "plugins/sinks/recording/patient_writer.hpp"
#include "plugins/sources/gstreamer/handles.hpp"
#include "plugins/sources/gstreamer/secrets.hpp"

namespace penstock::gst {

/// A disk that takes nothing for this long counts as dead.
inline constexpr std::chrono::milliseconds kDiskPatience{30'000};

/// A GStreamer pipeline that is fed from one thread of ours. No call waits for longer than it is
/// told to, whatever the far end does. Failures are thrown as `std::runtime_error`.
class Output {
 public:
  /// `description` is what follows our source element. This opens nothing.
  explicit Output(const std::string& description);
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  /// One that the description names.
  Handle<GstElement> element(const char* name) const;
  /// Those of the description, without the parts that they have themselves. Call it before `start`.
  std::vector<Handle<GstElement>> elements() const;

  /// Before `start`: that `filesink`, which has its location, waits for a disk that takes nothing.
  /// Meanwhile the calls that wait throw `SinkWaits`, after which they may be made again.
  void wait_for_disk_at(GstElement* filesink);
  /// Throws that too.
  void check_disks() const;

  /// `room_bytes` may wait to go in. From here on, errors and logs hide the elements' URLs and
  /// passwords; whoever sets one before needs a `Hush`.
  void start(const GstCaps* caps, std::size_t room_bytes);
  bool wait_for_room(std::chrono::milliseconds limit);
  void push(Handle<GstBuffer> buffer);
  /// Nothing more comes. Outputs that are all told so first finish side by side.
  void end();
  /// Returns whether everything has been written.
  bool wait_for_end(std::chrono::milliseconds limit);

 private:
  /// Returns whether the end was reported.
  bool read_bus(std::chrono::milliseconds limit);
  /// Whether a wait must end now. It throws if that is a disk's fault.
  bool is_over(std::chrono::steady_clock::time_point deadline) const;

  /// Shared with the thread that stops the pipeline, which may outlive this.
  std::shared_ptr<Secrets> secrets_ = std::make_shared<Secrets>();
  Handle<GstElement> pipeline_;
  Handle<GstElement> source_;
  Handle<GstBus> bus_;
  std::vector<std::shared_ptr<PatientWriter>> writers_;
  std::size_t room_bytes_ = 0;
  std::promise<void> stop_;
  std::future<void> stopped_;
};

/// A buffer over `bytes`, which `owner` keeps alive.
template <class Owner>
Handle<GstBuffer> wrap(std::span<const std::byte> bytes, Owner owner) {
  return Handle<GstBuffer>(gst_buffer_new_wrapped_full(
      GST_MEMORY_FLAG_READONLY, const_cast<std::byte*>(bytes.data()), bytes.size(), 0, bytes.size(),
      new Owner(std::move(owner)), [](void* kept) { delete static_cast<Owner*>(kept); }));
}

/// Describes a muxer that writes in fragments, so that a file which is cut short still plays.
std::string fragmenting(const char* muxer);

/// Describes a `filesink` named `file` that holds nothing back.
inline constexpr const char* kFileSink = "filesink name=file buffer-mode=unbuffered";

}  // namespace penstock::gst
