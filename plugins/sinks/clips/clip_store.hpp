#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <string>
#include <string_view>

#include "pipeline/api/log_throttle.hpp"

namespace penstock {

/// The folder of clips, kept under a size by deleting the oldest. A file counts as a clip only if
/// it holds the mark of its own place in the folder, so no other file is ever deleted, nor a clip
/// that someone has renamed or moved. A clip of samples has its mark in its sidecar, which counts
/// and goes with it.
class ClipStore {
 public:
  static constexpr std::string_view kMp4 = ".mp4";
  static constexpr std::string_view kWav = ".wav";
  static constexpr std::string_view kSigmfData = ".sigmf-data";
  static constexpr std::string_view kSidecar = ".sigmf-meta";

  /// Empty for video, which has none.
  static std::filesystem::path sidecar_of(const std::filesystem::path& clip);

  ClipStore(std::filesystem::path folder, std::uint64_t max_bytes)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  const std::filesystem::path& folder() const { return folder_; }
  /// Takes in the clips of earlier runs, unless it has done so. It throws while the folder is
  /// read-only, since the real disk may yet be mounted there.
  void scan();

  /// Scans first, so that no clip of this run is counted twice.
  std::filesystem::path path_for(std::string_view source, std::int64_t time_ns,
                                 std::string_view ending);
  /// The text that a clip must have in its header.
  std::string mark_of(const std::filesystem::path& path) const;

  /// Makes room for more of a clip that is being written.
  void reserve(std::uint64_t bytes);
  /// For a live source, which cannot wait: if its disk is nearly full before `max_bytes` is
  /// reached, the oldest clips there make room too. Another program may be what fills it, so the
  /// clips keep half of the most that they have had.
  void keep_disk_free(std::string_view source);
  /// That clip is over, and may be deleted for the next.
  void settle(const std::filesystem::path& path, std::uint64_t reserved_bytes);
  /// Whether unfinished clips, which cannot be deleted, have taken half of the room.
  bool is_crowded() const { return reserved_bytes_ > max_bytes_ / 2; }

 private:
  struct Stored {
    std::string path;
    std::uint64_t bytes = 0;
  };

  bool is_ours(const std::filesystem::path& path) const;
  void forget_missing();
  /// Returns the next.
  std::deque<Stored>::iterator remove(const std::deque<Stored>::iterator& clip);

  const std::filesystem::path folder_;
  const std::uint64_t max_bytes_;
  std::deque<Stored> clips_;  ///< Oldest first.
  std::uint64_t stored_bytes_ = 0;
  std::uint64_t reserved_bytes_ = 0;
  std::uint64_t most_stored_bytes_ = 0;
  std::int64_t next_check_ns_ = 0;
  std::int64_t next_disk_check_ns_ = 0;
  LogThrottle full_log_;
  bool is_scanned_ = false;
};

}  // namespace penstock
