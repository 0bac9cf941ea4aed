#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "plugins/sinks/recording/paths.hpp"
#include "plugins/sources/descriptor.hpp"

namespace penstock {

/// A `NewFile` that is written at any place, with nothing held back. Failures throw.
class PatchedFile {
 public:
  explicit PatchedFile(const std::filesystem::path& wanted, std::string_view companion = "");

  const std::filesystem::path& path() const { return file_.path(); }
  /// What it leaps over reads as zeros.
  void write(std::uint64_t at, std::span<const std::byte> bytes) const;

 private:
  NewFile file_;
  Descriptor descriptor_;
};

}  // namespace penstock
