#include "plugins/sources/samples/arrays/array_copier.hpp"

#include <algorithm>

namespace penstock {

ArrayCopier::ArrayCopier(const StoredType& type, std::uint32_t channels, SampleOutput& output)
    : type_(type),
      stored_bytes_(type.bytes() * channels),
      picker_(output.options().columns, channels),
      output_(output) {}

BlockWriter& ArrayCopier::begin(double rate_hz, std::optional<double> center_hz) {
  blocks_ = &output_.begin(output_.complete({.rate_hz = rate_hz,
                                             .channels = picker_.channels(),
                                             .samples = type_.format(),
                                             .center_hz = center_hz}));
  return *blocks_;
}

std::uint64_t ArrayCopier::copy(ByteStream& input, std::uint64_t bytes) {
  constexpr std::size_t kPieceBytes = 64 << 10;
  const bool is_in_place = type_.as_it_is() && picker_.takes_all();
  std::vector<std::byte> piece;
  std::uint64_t done = 0;
  while (done < bytes && output_.is_open()) {
    if (is_in_place) {
      const std::span<std::byte> room = blocks_->place(0);
      const auto got = input.read(room.first(std::min<std::uint64_t>(room.size(), bytes - done)));
      if (got == 0U) break;
      blocks_->append(room.first(got.value_or(0)));
      done += got.value_or(0);
    } else {
      piece.resize(std::min((kPieceBytes / stored_bytes_ + 1) * stored_bytes_, bytes - done));
      const std::size_t got = input.read_fully(piece);
      if (got == 0) break;
      piece.resize(got - got % stored_bytes_);
      append(piece);
      done += got;
    }
  }
  return done;
}

void ArrayCopier::append(std::vector<std::byte>& samples) {
  picker_.pick(samples, type_.bytes());
  if (type_.as_it_is()) return output_.append(samples);
  type_.convert(samples, converted_);
  output_.append(converted_);
}

}  // namespace penstock
