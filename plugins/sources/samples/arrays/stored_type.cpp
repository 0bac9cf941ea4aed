#include "plugins/sources/samples/arrays/stored_type.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "plugins/sources/byte_order.hpp"

namespace penstock {
namespace {

using enum StoredType::Number;

/// In the order of `SampleFormat`.
constexpr auto kTypes = std::to_array<StoredType>({
    {unsigned_integer, 1},
    {signed_integer, 2},
    {signed_integer, 2, true},
    {signed_integer, 4},
    {signed_integer, 4, true},
    {real, 4},
    {real, 4, true},
    {unsigned_integer, 1, false, true},
    {signed_integer, 2, false, true},
    {real, 4, false, true},
    {signed_integer, 1, false, true},
    {signed_integer, 2, true, true},
    {real, 8},
});

double read_part(const StoredType& type, const std::byte* bytes) {
  const std::uint64_t bits = read_unsigned(std::span(bytes, type.part_bytes), type.is_big_endian);
  if (type.number == unsigned_integer) return static_cast<double>(bits);
  if (type.number == signed_integer) {
    const std::size_t unused_bits = 64 - 8 * type.part_bytes;
    return static_cast<double>(static_cast<std::int64_t>(bits << unused_bits) >> unused_bits);
  }
  if (type.part_bytes == sizeof(double)) return std::bit_cast<double>(bits);
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
}

template <class To>
void convert_to(const StoredType& type, double zero, std::span<const std::byte> values,
                std::vector<std::byte>& converted) {
  const std::size_t parts = values.size() / type.part_bytes;
  converted.resize(parts * sizeof(To));
  for (std::size_t i = 0; i < parts; ++i) {
    const auto part = static_cast<To>(read_part(type, &values[i * type.part_bytes]) - zero);
    std::memcpy(&converted[i * sizeof part], &part, sizeof part);
  }
}

}  // namespace

StoredType StoredType::of(SampleFormat format) {
  return kTypes.at(static_cast<std::size_t>(format));
}

std::optional<SampleFormat> StoredType::as_it_is() const {
  const auto* const found = std::ranges::find(kTypes, *this);
  if (found == kTypes.end()) return std::nullopt;
  return static_cast<SampleFormat>(found - kTypes.begin());
}

SampleFormat StoredType::format() const {
  return as_it_is().value_or(is_complex ? SampleFormat::cf32le : SampleFormat::f64le);
}

void StoredType::convert(std::span<const std::byte> values,
                         std::vector<std::byte>& converted) const {
  if (!is_complex) return convert_to<double>(*this, 0, values, converted);
  const double middle = (std::exp2(8 * part_bytes) - 1) / 2;
  convert_to<float>(*this, number == unsigned_integer ? middle : 0, values, converted);
}

}  // namespace penstock
