#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "pipeline/api/source.hpp"
#include "plugins/sources/gstreamer/bus_errors.hpp"
#include "plugins/sources/gstreamer/handles.hpp"
#include "plugins/sources/gstreamer/inbox.hpp"
#include "plugins/sources/gstreamer/input.hpp"
#include "plugins/sources/gstreamer/progress.hpp"
#include "plugins/sources/gstreamer/server.hpp"
#include "plugins/sources/input_file.hpp"

namespace penstock::gst {

/// The track that a source takes from its input.
struct Media {
  std::string_view name;
  const char* raw_caps;
  const char* packet_caps = nullptr;  ///< What the owner decodes itself, if anything.
  GstElementFactoryListType decoders;
};

/// One pass over a file, or one connection: a GStreamer pipeline from the input to raw buffers or
/// packets, which the owner's elements take on. All callbacks run on GStreamer's threads, only
/// during `run`, and an exception in one comes out of `run`.
class Playback {
 public:
  using Probe = std::function<GstPadProbeReturn(GstPadProbeInfo*)>;
  /// Returns the element that takes a track with these caps, which are null for raw buffers. It is
  /// called once, perhaps while the pipeline runs.
  using Route = std::function<GstElement*(const GstCaps*)>;
  using ElementCallback = std::function<void(GstElement*)>;

  /// Starts GStreamer. The arguments outlive it.
  Playback(const Input& input, const Media& media, Ingest& ingest);

  GstElement* pipeline() const { return pipeline_.get(); }
  /// Adds an element, which the pipeline owns.
  GstElement* add(const char* factory);
  /// After a probe has thrown, or once the playback is ending, what it would see is dropped.
  void probe(GstPad* pad, int types, Probe callback);
  /// Probes for buffers that `callback` takes, and may hold up for as long as it likes. It returns
  /// false to end the playback.
  void consume(GstPad* pad, std::function<bool(GstBuffer*)> callback);
  /// The same for what the owner has made of a buffer, from within its own probe.
  void hand_on(std::optional<std::int64_t> stamp_ns, const std::function<bool()>& callback);

  /// Before `run`, in place of a connection of its own. `read` waits, and gives 0 at the end or at
  /// `ending`.
  void read_from(std::function<std::size_t(std::span<std::byte>)> read) { read_ = std::move(read); }

  /// Each `callback`, in turn, gets each decoder of the media before that sees any data.
  void on_decoder(ElementCallback callback) { on_decoder_.push_back(std::move(callback)); }

  /// Unlike the others, `callback` runs on the thread of `run`, several times a second and
  /// whenever the inbox is woken.
  void tick(std::function<void()> callback) { on_tick_ = std::move(callback); }
  Inbox& inbox() { return inbox_; }
  /// From `tick`: for how long the packets that were handed on have given no picture.
  void note_barren(double seconds) { barren_s_ = seconds; }

  /// Feeds the routed element until the input ends, and returns true; or false if it was stopped.
  /// Throws `SourceError`, also if the input gave no buffer.
  bool run(Route route, const std::stop_token& stop);

  /// Ends `run` with the exception being handled, from any thread. The first one counts.
  void fail() noexcept;

  /// Ends `run` as a stop would, from any thread.
  void end() { ending_.request_stop(); }

  /// Known before the first buffer.
  bool is_live() const { return live_; }
  /// Whether `stall_timeout_s` applies.
  bool can_stall() const { return live_ || input_.is_remote(); }
  /// For a packet that waits in front of the decoder: the input is alive, however slow that is.
  void note_packet() { progress_.note_packet(); }
  std::int64_t own_time_ns() const { return progress_.own_time_ns(); }
  /// Requested when `run` is about to return, for whatever reason.
  std::stop_token ending() const { return ending_.get_token(); }

 private:
  void add_uri();
  void add_reader();
  void add_launch();
  GstElement* add_decoder(const char* factory);
  /// Has a kind of `decodebin` give only the media, and stop at what the owner decodes.
  void aim(GstElement* decoder) const;
  /// False if another track has been taken.
  bool link(GstPad* pad, const GstCaps* caps);
  void set_up_source(GstElement* source);
  void set_up_rtsp(GstElement* rtsp);
  void set_up_element(GstElement* element);
  void set_up_decoder(GstElement* decoder);
  void set_live();
  /// Returns true at the end of the input.
  bool play();
  void check_progress();
  /// Throws the failure, or its cause if a look at the server shows one.
  [[noreturn]] void explain_failure(const std::stop_token& stop);

  const Input& input_;
  const Media& media_;
  Ingest& ingest_;
  Secrets secrets_;
  std::optional<Server> server_;
  OpenFile pipe_;
  std::vector<ElementCallback> on_decoder_;
  Route route_;
  std::function<std::size_t(std::span<std::byte>)> read_;
  std::mutex first_mutex_;
  GstElement* first_ = nullptr;  ///< What `route_` gave.
  std::function<void()> on_tick_;

  Progress progress_;
  std::atomic<bool> live_ = false;
  std::atomic<bool> lacks_track_ = false;
  std::atomic<bool> decoder_saw_end_ = false;
  // Of the thread of `run`.
  bool told_of_wait_ = false;
  double barren_s_ = 0;

  std::stop_source ending_;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;

  Inbox inbox_;
  Handle<GstElement> pipeline_;
};

}  // namespace penstock::gst
