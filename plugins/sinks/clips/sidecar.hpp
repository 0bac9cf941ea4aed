#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "plugins/sinks/clips/kept_block.hpp"
#include "plugins/sinks/clips/patched_file.hpp"

namespace penstock {

/// The SigMF metadata beside a clip of samples. It is whole after each call, so a crash leaves it
/// readable. Failures throw.
class Sidecar {
 public:
  struct Dataset {
    std::filesystem::path path;
    std::string mark;  ///< See `ClipStore::mark_of`.
    bool has_doubles = false;
    std::uint64_t header_bytes = 0;
  };

  Sidecar(const Dataset& dataset, const KeptBlock& first);

  /// Both count samples per channel, and `at` from the clip's first.
  void add_gap(std::uint64_t at, std::uint64_t missing);
  std::uint64_t bytes() const;
  void catch_up() { file_.catch_up(); }

 private:
  /// Writes it in the place of the closing brackets, and those behind it.
  void append(const std::string& text);

  PatchedFile file_;
  std::uint64_t end_ = 0;  ///< Where those brackets are.
  bool has_gaps_ = false;
};

}  // namespace penstock
