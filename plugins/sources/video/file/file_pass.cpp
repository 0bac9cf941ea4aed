#include "plugins/sources/video/file/file_pass.hpp"

#include <pthread.h>

#include <thread>

#include "plugins/sources/video/file/video_file.hpp"
#include "plugins/sources/video/frame_format.hpp"
#include "plugins/sources/video/packet_feed.hpp"

namespace penstock {
namespace {

/// What the reader's thread leaves for the source's, once it has been joined.
struct Reading {
  std::exception_ptr failure;
  bool has_packets = false;
  bool lacks_first_keyframe = false;
  bool may_have_holes = false;
};

void read_all(FileBytes& bytes, PacketFeed& feed, VideoState& state, Reading& reading,
              const std::stop_token& ending) {
  const auto file = bytes.peek(3) == "\xff\xd8\xff" ? open_jpegs(bytes) : open_track(bytes);
  bool refreshes = false;  // Then its first pictures are not whole, though nothing is lost.
  while (std::optional<ReadPacket> packet = file->next(feed.placer())) {
    // A stop looks like the end of the file, and would cut its last packet short.
    if (ending.stop_requested()) return;
    if (!std::exchange(reading.has_packets, true))
      state.timeline.take_recorded_time(file->recorded_ns());
    packet->orientation = gst::turned(packet->orientation, state.rotate_degrees);
    const bool is_owed = !packet->is_trimmed && (!file->is_stream() || packet->is_flagged_keyframe);
    std::optional<PacketPlacer::Placed> placed = feed.placer().place(std::move(*packet), false);
    reading.lacks_first_keyframe |= !placed && is_owed;
    refreshes = refreshes || (placed && placed->frame.access == media::Access::gradual);
    if (placed && !feed.add(std::move(*placed), ending)) return;
  }
  reading.may_have_holes = !file->counts_frames() && !refreshes;
  file->check_whole();
}

void check_nothing_lost(const FileBytes& bytes, const Reading& reading, const RingFeeder& feeder) {
  if (!feeder.has_fed()) {
    throw SourceError(SourceState::failed,
                      reading.has_packets ? "cannot decode the input: it gives no picture"
                                          : "cannot decode the input: its video has no frames");
  }
  const std::string cause =
      feeder.lost_frames() > 0       ? concat(feeder.lost_frames(), " of its frames are lost")
      : reading.lacks_first_keyframe ? "its first frames have no keyframe that can be read"
      : reading.may_have_holes && feeder.has_fed_damage() ? "some of its packets are lost"
                                                          : "";
  if (cause.empty()) return;
  throw SourceError(SourceState::failed, concat(bytes.name(), " is damaged: ", cause));
}

}  // namespace

bool pass_over(FileBytes& bytes, Ingest& ingest, VideoState& state, media::DecoderPool& pool,
               const std::stop_token& stop, std::stop_source ending) {
  const Quota quota(Resource::threads, 1);
  gst::Inbox inbox;
  PacketFeed feed(ingest, state, pool, inbox, stop);
  Reading reading;
  std::atomic<bool> has_ended = false;
  const std::stop_callback wake(stop, [&inbox] { inbox.wake(); });
  {
    const std::jthread reader([&](const std::stop_token& is_joined) {
      pthread_setname_np(pthread_self(), "reader");
      const std::stop_callback end(is_joined, [&ending] { ending.request_stop(); });
      try {
        read_all(bytes, feed, state, reading, ending.get_token());
      } catch (...) {
        reading.failure = std::current_exception();
      }
      has_ended = true;
      inbox.wake();
    });
    while (!has_ended && !stop.stop_requested() && feed.deliver()) inbox.wait(kNsPerSecond);
  }
  if (!feed.finish()) return false;
  if (reading.failure) std::rethrow_exception(reading.failure);
  check_nothing_lost(bytes, reading, feed.feeder());
  return true;
}

}  // namespace penstock
