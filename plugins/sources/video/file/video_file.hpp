#pragma once

#include <memory>
#include <optional>

#include "plugins/sources/files/file_bytes.hpp"
#include "plugins/sources/video/packet_placer.hpp"

namespace penstock {

/// A file's video, packet by packet, in the form that the decoders take. One thread at a time uses
/// it, and it throws `SourceError`.
class VideoFile {
 public:
  virtual ~VideoFile() = default;

  /// Nothing at the end. It tells `placer` of each change before the packet that has it.
  virtual std::optional<ReadPacket> next(PacketPlacer& placer) = 0;
  /// From the first packet on: when the recording began, if the file says.
  virtual std::optional<std::int64_t> recorded_ns() const { return std::nullopt; }
  /// Whether it may have been recorded from anywhere. Other files begin with a keyframe.
  virtual bool is_stream() const { return false; }
  /// If not, the bytes that a patched picture lacks may have held whole frames too.
  virtual bool counts_frames() const { return true; }
  /// At the end: throws if the file is cut or damaged, or has no video.
  virtual void check_whole() = 0;
};

// `bytes` outlives each.

/// Whatever libavformat reads.
std::unique_ptr<VideoFile> open_track(FileBytes& bytes);
/// A photo, or JPEGs that follow each other with nothing around them.
std::unique_ptr<VideoFile> open_jpegs(FileBytes& bytes);

}  // namespace penstock
