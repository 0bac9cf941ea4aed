#pragma once

#include <cstdint>
#include <filesystem>

#include "plugins/sinks/clips/clip_file.hpp"
#include "plugins/sinks/clips/clip_store.hpp"
#include "plugins/sinks/clips/patched_file.hpp"
#include "plugins/sinks/clips/sidecar.hpp"

namespace penstock {

/// A sensor's samples as floats in its own units: WAV, or a SigMF dataset if they are complex. Each
/// sample lies where its position says, so a gap moves none that follow.
class SampleFile final : public ClipFile {
 public:
  /// `store` must outlive it. `first` is yet to be added.
  SampleFile(ClipStore& store, const KeptBlock& first);
  SampleFile(const SampleFile&) = delete;
  SampleFile& operator=(const SampleFile&) = delete;
  ~SampleFile() override;

  bool takes(const Backlog::Entry& next) const override;
  bool may_end_before(const Backlog::Entry& next) const override;
  void add(const Backlog::Entry& entry, const Cadence& cadence) override;
  void catch_up() override {
    sidecar_.catch_up();
    file_.catch_up();
  }

  const std::filesystem::path& path() const override { return file_.path(); }
  std::int64_t last_pts_ns() const override { return last_pts_ns_; }
  std::int64_t span_ns() const override;
  std::uint64_t missing() const override { return missing_; }

 private:
  std::uint64_t gap_before(const KeptBlock& block) const;
  /// Where the sample lies that follows so many.
  std::uint64_t offset_of(std::uint64_t samples) const;
  void write_wav_header() const;

  ClipStore& store_;
  const BlockFormat format_;
  const bool is_wav_;
  const bool has_doubles_;
  const std::uint64_t first_position_;
  PatchedFile file_;
  Sidecar sidecar_;
  std::uint64_t length_ = 0;  ///< In samples per channel, with the missing ones.
  std::uint64_t missing_ = 0;
  std::uint64_t reserved_bytes_ = 0;
  std::int64_t last_pts_ns_ = 0;
};

}  // namespace penstock
