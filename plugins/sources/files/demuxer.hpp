#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "plugins/media/packets/libav.hpp"
#include "plugins/sources/files/cell_watch.hpp"
#include "plugins/sources/files/file_bytes.hpp"
#include "plugins/sources/files/pack_watch.hpp"

namespace penstock {

/// The packets of a file's first video or audio track, by libavformat, and what shows that some are
/// lost. The library sees these bytes alone: it can open no file and no host. One thread at a time
/// uses it, and it throws `SourceError`.
class Demuxer {
 public:
  /// What stands before a packet, or in it.
  enum class Harm : std::uint8_t {
    none,
    perhaps,  ///< A counter has jumped, as it also does where files have been joined.
    certain,
  };

  /// `bytes` outlives it.
  Demuxer(FileBytes& bytes, AVMediaType type);

  /// Null at the end. The packet lasts until the next call.
  AVPacket* next();
  /// Since the last call.
  Harm take_harm() { return std::exchange(harm_, Harm::none); }

  /// Known from the first packet on.
  AVStream& track() const { return *format_->streams[track_]; }
  AVFormatContext& format() const { return *format_; }
  /// Whether the format goes by this name.
  bool is(const char* name) const { return av_match_name(name, format_->iformat->name) != 0; }
  bool is_one_of(std::initializer_list<const char*> names) const;
  /// Whether the format has no start of its own, so that it may have been recorded from anywhere.
  bool is_stream() const { return is("mpegts") || is("mpeg") || is_bare(); }
  /// Whether it is a codec's bytes with nothing around them. No flag of the library says so.
  bool is_bare() const;
  bool has_stamps() const { return (format_->iformat->flags & AVFMT_NOTIMESTAMPS) == 0; }
  /// Nothing if it is missing, or is no time that a file can have.
  std::optional<std::int64_t> to_ns(std::int64_t stamp) const;
  /// When the recording began, since the epoch, if the file says.
  std::optional<std::int64_t> recorded_ns() const;

  /// The first cause counts.
  void note_damage(std::string cause);
  /// At the end: throws if the file is cut or damaged, or has no such track.
  void check_whole();

 private:
  static int read_bytes(void* demuxer, std::uint8_t* room, int size);
  static std::int64_t seek(void* demuxer, std::int64_t offset, int whence);
  static int should_give_up(void* demuxer);

  const AVInputFormat* find_format();
  void open(const AVInputFormat* format, std::string_view start);
  bool is_wanted(int index);
  bool is_at_last_tag();
  void note_break();
  void look_for_harm(const AVPacket& packet);
  bool has_lost_its_way() const;
  void note_progress();
  void check_end();
  void check_count();

  FileBytes& bytes_;
  const AVMediaType type_;
  media::Av<AVIOContext> io_;
  media::Av<AVFormatContext> format_;
  media::Av<AVPacket> packet_{av_packet_alloc()};
  CellWatch cells_;
  PackWatch packs_;
  int track_ = -1;
  bool is_sure_of_format_ = false;
  bool feigns_end_ = false;

  std::exception_ptr failure_;  ///< Of the bytes; no exception may pass through the library.
  std::string damage_;
  Harm harm_ = Harm::none;
  std::deque<std::int64_t> breaks_;  ///< Where counters have jumped, ahead of the last packet.
  /// By track: how many packets the file's own index has, or an MXF's header.
  std::vector<std::int64_t> counted_;

  std::int64_t packets_ = 0;
  std::int64_t own_packets_ = 0;
  std::int64_t furthest_ = 0;  ///< Of the bytes that have been read.
  double progress_s_ = 0;      ///< The thread's CPU time when either of those last rose.
  bool is_stuck_ = false;

  // Of the track's last packet.
  std::int64_t last_position_ = -1;
  std::int64_t last_bytes_ = 0;
  std::int64_t last_dts_ = 0;
};

}  // namespace penstock
