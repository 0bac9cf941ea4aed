#include <algorithm>
#include <array>
#include <cstring>

#include "plugins/sources/samples/arrays/array_copier.hpp"
#include "plugins/sources/samples/arrays/npy_header.hpp"
#include "plugins/sources/samples/arrays/readers.hpp"
#include "plugins/sources/samples/bad_input.hpp"

namespace penstock {
namespace {

/// Reads a piece of each channel in turn. Returns how many samples it has copied.
std::uint64_t interleave(const NpyHeader& header, ByteStream& input, ArrayCopier& copier) {
  if (!input.is_regular()) {
    throw BadInput("holds an array in Fortran's order, which cannot be read from a pipe",
                   SourceState::unsupported);
  }
  constexpr std::size_t kPieceBytes = 1 << 20;
  const std::size_t value_bytes = header.type.bytes();
  std::vector<std::byte> column;
  std::vector<std::byte> samples;
  std::uint64_t done = 0;
  while (done < header.samples) {
    std::size_t rows = std::min(kPieceBytes / copier.stored_bytes() + 1, header.samples - done);
    samples.resize(rows * copier.stored_bytes());
    for (std::size_t channel = 0; channel < header.channels; ++channel) {
      column.resize(rows * value_bytes);
      input.seek(header.bytes + (channel * header.samples + done) * value_bytes);
      rows = input.read_fully(column) / value_bytes;
      if (rows == 0) return done;
      for (std::size_t row = 0; row < rows; ++row) {
        std::memcpy(&samples[(row * header.channels + channel) * value_bytes],
                    &column[row * value_bytes], value_bytes);
      }
    }
    samples.resize(rows * copier.stored_bytes());
    copier.append(samples);
    done += rows;
  }
  return done;
}

}  // namespace

void read_npy(ByteStream& input, SampleOutput& output) {
  std::string head(NpyHeader::length_in(input.peek(NpyHeader::kPrefixBytes)), '\0');
  head.resize(input.read_fully(std::as_writable_bytes(std::span(head))));
  const NpyHeader header = NpyHeader::parse(head);

  ArrayCopier copier(header.type, header.channels, output);
  copier.begin(0, std::nullopt);
  const std::size_t step = copier.stored_bytes();
  const std::uint64_t samples = header.is_by_channel
                                    ? interleave(header, input, copier)
                                    : copier.copy(input, header.samples * step) / step;
  if (samples < header.samples) {
    throw BadInput(
        concat("is truncated: it has ", samples, " of its ", header.samples, " samples"));
  }
  if (std::array<std::byte, 1> more{}; input.read_fully(more) > 0) {
    throw BadInput("goes on behind its array; save one array in each file");
  }
}

}  // namespace penstock
