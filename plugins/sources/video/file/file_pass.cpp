#include "plugins/sources/video/file/file_pass.hpp"

#include <pthread.h>

#include <thread>

#include "plugins/sources/video/file/video_file.hpp"
#include "plugins/sources/video/frame_format.hpp"
#include "plugins/sources/video/packet_feed.hpp"

namespace penstock {
namespace {

bool holds_jpegs(FileBytes& bytes) {
  return bytes.peek(3) == "\xff\xd8\xff";
}

/// Takes a file's packets to the feed. One thread at a time uses it.
class Reader {
 public:
  Reader(FileBytes& bytes, PacketFeed& feed, VideoState& state, std::stop_token ending)
      : bytes_(bytes), feed_(feed), state_(state), ending_(std::move(ending)) {}

  /// Whether it reads on. It keeps what it fails with for `check_nothing_lost`.
  bool read_packet() noexcept {
    try {
      if (try_packet()) return true;
    } catch (...) {
      failure_ = std::current_exception();
    }
    file_.reset();
    return false;
  }

  /// Once all that was read has been delivered.
  void check_nothing_lost() const {
    if (failure_) std::rethrow_exception(failure_);
    const RingFeeder& feeder = feed_.feeder();
    if (!feeder.has_fed()) {
      throw SourceError(SourceState::failed,
                        has_packets_ ? "cannot decode the input: it gives no picture"
                                     : "cannot decode the input: its video has no frames");
    }
    const std::string cause =
        feeder.lost_frames() > 0 ? concat(feeder.lost_frames(), " of its frames are lost")
        : lacks_first_keyframe_  ? "its first frames have no keyframe that can be read"
        : may_have_holes_ && feeder.has_fed_damage() ? "some of its packets are lost"
                                                     : "";
    if (cause.empty()) return;
    throw SourceError(SourceState::failed, concat(bytes_.name(), " is damaged: ", cause));
  }

 private:
  bool try_packet() {
    if (!file_) file_ = holds_jpegs(bytes_) ? open_jpegs(bytes_) : open_track(bytes_);
    std::optional<ReadPacket> packet = file_->next(feed_.placer());
    if (!packet) {
      may_have_holes_ = !file_->counts_frames() && !refreshes_;
      file_->check_whole();
      return false;
    }
    // A stop looks like the end of the file, and would cut its last packet short.
    if (ending_.stop_requested()) return false;
    if (!std::exchange(has_packets_, true))
      state_.timeline.take_recorded_time(file_->recorded_ns());
    packet->orientation = gst::turned(packet->orientation, state_.rotate_degrees);
    const bool is_owed =
        !packet->is_trimmed && (!file_->is_stream() || packet->is_flagged_keyframe);
    std::optional<PacketPlacer::Placed> placed = feed_.placer().place(std::move(*packet), false);
    lacks_first_keyframe_ |= !placed && is_owed;
    refreshes_ = refreshes_ || (placed && placed->frame.access == media::Access::gradual);
    return !placed || feed_.add(std::move(*placed), ending_);
  }

  FileBytes& bytes_;
  PacketFeed& feed_;
  VideoState& state_;
  const std::stop_token ending_;
  std::unique_ptr<VideoFile> file_;
  std::exception_ptr failure_;
  bool has_packets_ = false;
  bool lacks_first_keyframe_ = false;
  bool refreshes_ = false;  ///< Then its first pictures are not whole, though nothing is lost.
  bool may_have_holes_ = false;
};

/// A reader has a thread of its own, since it may wait for bytes or for room while pictures come.
void read_and_deliver(Reader& reader, PacketFeed& feed, gst::Inbox& inbox,
                      const std::stop_token& stop, std::stop_source& ending) {
  const Quota quota(Resource::threads, 1);
  std::atomic<bool> has_ended = false;
  const std::jthread thread([&](const std::stop_token& is_joined) {
    pthread_setname_np(pthread_self(), "reader");
    const std::stop_callback end(is_joined, [&ending] { ending.request_stop(); });
    while (reader.read_packet()) {
    }
    has_ended = true;
    inbox.wake();
  });
  while (!has_ended && !stop.stop_requested() && feed.deliver()) inbox.wait(kNsPerSecond);
}

}  // namespace

bool pass_over(FileBytes& bytes, Ingest& ingest, VideoState& state, media::DecoderPool& pool,
               const std::stop_token& stop, std::stop_source ending) {
  gst::Inbox inbox;
  PacketFeed feed(ingest, state, pool, inbox, stop);
  Reader reader(bytes, feed, state, ending.get_token());
  const std::stop_callback wake(stop, [&inbox] { inbox.wake(); });
  // A photo on disk is read sooner than a thread would start, and never waits for the ring.
  const bool may_be_photo = bytes.length() && holds_jpegs(bytes);
  if (!may_be_photo || (reader.read_packet() && reader.read_packet())) {
    read_and_deliver(reader, feed, inbox, stop, ending);
  }
  if (!feed.finish()) return false;
  reader.check_nothing_lost();
  return true;
}

}  // namespace penstock
