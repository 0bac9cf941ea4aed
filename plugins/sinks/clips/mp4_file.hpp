#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "plugins/sinks/clips/clip_file.hpp"
#include "plugins/sinks/clips/clip_store.hpp"
#include "plugins/sinks/recording/output.hpp"
#include "plugins/sinks/recording/paths.hpp"

namespace penstock {

/// Why a stream with these caps cannot go in a clip, or "".
std::string why_unfit_for_clips(const std::string& caps);

/// A fragmented MP4 file that packets go in as they are.
class Mp4File final : public ClipFile {
 public:
  /// `store` must outlive it. `keyframe` is yet to be added. Unless it `is_patient`, a disk that
  /// takes nothing spoils the file.
  Mp4File(ClipStore& store, std::string_view source, const Packet& keyframe, const Cadence& cadence,
          bool is_patient);
  Mp4File(const Mp4File&) = delete;
  Mp4File& operator=(const Mp4File&) = delete;
  ~Mp4File() override;

  bool may_end_before(const Backlog::Entry& next) const override { return next.is_keyframe; }
  void add(const Backlog::Entry& entry, const Cadence& cadence) override;
  void finish() override;
  void catch_up() override { output_.check_disks(); }

  const std::filesystem::path& path() const override { return file_.path(); }
  std::int64_t last_pts_ns() const override { return last_pts_ns_; }
  std::int64_t span_ns() const override { return last_pts_ns_ - first_pts_ns_; }

 private:
  std::int64_t next_dts_ns(std::int64_t pts_ns, const Cadence& cadence);

  ClipStore& store_;
  NewFile file_;  ///< Before `output_`, which writes it.
  gst::Output output_;
  std::uint64_t reserved_bytes_ = 0;
  const std::int64_t first_pts_ns_;
  std::int64_t last_pts_ns_;
  /// Of the first frame in the file's own time, in which decoding starts at 0.
  const std::int64_t lead_ns_;
  std::multiset<std::int64_t> unspent_ns_;  ///< Times of showing that no packet is decoded at yet.
  std::optional<std::int64_t> dts_ns_;
};

}  // namespace penstock
