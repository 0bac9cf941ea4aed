#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "plugins/sources/samples/arrays/column_picker.hpp"
#include "plugins/sources/samples/arrays/stored_type.hpp"
#include "plugins/sources/samples/byte_stream.hpp"

namespace penstock {

/// Moves a file's interleaved values into blocks. Those that the device can read, with no choice of
/// columns, are read straight into the ring's slots. It throws `BadInput`.
class ArrayCopier {
 public:
  static constexpr std::uint64_t kToTheEnd = std::numeric_limits<std::uint64_t>::max();

  /// `output` outlives it.
  ArrayCopier(const StoredType& type, std::uint32_t channels, SampleOutput& output);

  /// Of one sample of every channel, in the file.
  std::size_t stored_bytes() const { return stored_bytes_; }
  /// Begins a series, before anything is copied. The arguments are what the file says, with a rate
  /// of 0 for none.
  BlockWriter& begin(double rate_hz, std::optional<double> center_hz);
  /// Returns how many bytes it has read, which is fewer only at the end or at a stop.
  std::uint64_t copy(ByteStream& input, std::uint64_t bytes);
  /// For whole samples that the caller has read. It uses them up.
  void append(std::vector<std::byte>& samples);

 private:
  StoredType type_;
  std::size_t stored_bytes_;
  ColumnPicker picker_;
  SampleOutput& output_;
  BlockWriter* blocks_ = nullptr;
  std::vector<std::byte> converted_;
};

}  // namespace penstock
