#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "plugins/sinks/recording/paths.hpp"
#include "plugins/sources/descriptor.hpp"

namespace penstock {

/// A `NewFile` that is written at any place. It holds back only what the disk refuses, until
/// `catch_up`. Other failures throw.
class PatchedFile {
 public:
  explicit PatchedFile(const std::filesystem::path& wanted, std::string_view companion = "");

  const std::filesystem::path& path() const { return file_.path(); }
  /// What it leaps over reads as zeros.
  void write(std::uint64_t at, std::span<const std::byte> bytes) const;
  /// Writes what was held back. Throws `SinkWaits` if the disk refuses it again.
  void catch_up();

 private:
  struct Piece {
    std::uint64_t at = 0;
    std::vector<std::byte> bytes;
  };

  /// Returns the `errno` of a disk that refuses it, or 0.
  int try_write(std::uint64_t at, std::span<const std::byte> bytes) const;

  NewFile file_;
  Descriptor descriptor_;
  mutable std::deque<Piece> held_;  ///< It stands for a part of the file, which `write` changes.
};

}  // namespace penstock
