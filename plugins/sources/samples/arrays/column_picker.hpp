#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "plugins/sources/samples/sample_options.hpp"

namespace penstock {

/// Applies `columns` to interleaved channels, which have numbers and no names.
class ColumnPicker {
 public:
  /// Throws `BadInput`.
  ColumnPicker(const std::vector<ColumnChoice>& columns, std::uint32_t of_channels);

  bool takes_all() const { return chosen_.empty(); }
  /// How many it gives.
  std::uint32_t channels() const;
  /// Leaves only the chosen values in `samples`, which are whole.
  void pick(std::vector<std::byte>& samples, std::size_t value_bytes);

 private:
  std::uint32_t of_channels_;
  std::vector<std::size_t> chosen_;
  std::vector<std::byte> picked_;
};

}  // namespace penstock
