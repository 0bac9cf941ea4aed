#include "plugins/sources/samples/arrays/npy_header.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>
#include <vector>

#include "pipeline/api/log.hpp"
#include "plugins/sources/byte_order.hpp"
#include "plugins/sources/samples/bad_input.hpp"

namespace penstock {
namespace {

constexpr std::size_t kMaxHeaderBytes = 1 << 20;
constexpr std::uint64_t kMaxColumns = 1 << 20;

[[noreturn]] void refuse_damaged() {
  throw BadInput("has a damaged .npy header");
}

void skip(std::string_view& text, std::string_view letters) {
  text.remove_prefix(std::min(text.find_first_not_of(letters), text.size()));
}

/// The header is a Python dictionary. This is its text from the key's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t at = header.find(key);
  if (at == std::string_view::npos) refuse_damaged();
  header.remove_prefix(at + key.size());
  skip(header, "'\"");
  skip(header, " :");
  return header;
}

/// From such as `'<f8'`.
StoredType type_in(std::string_view text) {
  if (text.starts_with('[')) {
    throw BadInput("holds a structured array; save its fields as the columns of a plain one",
                   SourceState::unsupported);
  }
  skip(text, "'\"");
  text = text.substr(0, text.find_first_of("'\""));
  const auto is_plain = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (text.size() < 2 || text.size() > 16 || !std::ranges::all_of(text, is_plain)) refuse_damaged();

  const char letter = text[1];
  std::size_t bytes = 0;
  const auto parsed = std::from_chars(text.data() + 2, text.data() + text.size(), bytes);
  StoredType type{.part_bytes = letter == 'c' ? bytes / 2 : bytes, .is_complex = letter == 'c'};
  if (letter == 'i') type.number = StoredType::Number::signed_integer;
  if (letter == 'u' || letter == 'b') type.number = StoredType::Number::unsigned_integer;
  type.is_big_endian = text[0] == '>' && type.part_bytes > 1;
  const bool is_known = type.number != StoredType::Number::real ||
                        ((letter == 'f' || letter == 'c') && type.part_bytes >= 4);
  if (!is_known || parsed.ptr != text.data() + text.size() || type.bytes() != bytes ||
      !std::has_single_bit(type.part_bytes) || type.part_bytes > 8) {
    throw BadInput(concat("holds values of NumPy's type ", text,
                          "; save integers, or real or complex floats of 32 or 64 bits"),
                   SourceState::unsupported);
  }
  return type;
}

/// From such as `(1000, 3)`.
std::vector<std::uint64_t> shape_in(std::string_view text) {
  if (!text.starts_with('(')) refuse_damaged();
  text.remove_prefix(1);
  std::vector<std::uint64_t> shape;
  for (skip(text, " "); !text.starts_with(')'); skip(text, "L, ")) {
    const auto parsed =
        std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (parsed.ec != std::errc{}) refuse_damaged();
    text.remove_prefix(parsed.ptr - text.data());
  }
  return shape;
}

}  // namespace

std::size_t NpyHeader::length_in(std::string_view prefix) {
  if (prefix.size() < kPrefixBytes || !prefix.starts_with("\x93NUMPY")) refuse_damaged();
  const int version = static_cast<unsigned char>(prefix[6]);
  if (version < 1 || version > 3) {
    throw BadInput(concat("is .npy of the unknown version ", version), SourceState::unsupported);
  }
  const std::size_t end = version == 1 ? 10 : 12;
  const std::size_t length = little_endian(prefix.substr(8, end - 8));
  if (length < kPrefixBytes || length > kMaxHeaderBytes) refuse_damaged();
  return end + length;
}

NpyHeader NpyHeader::parse(std::string_view head) {
  NpyHeader header{.bytes = length_in(head)};
  if (head.size() < header.bytes) refuse_damaged();
  head = head.substr(0, header.bytes);
  header.type = type_in(value_of(head, "descr"));

  const std::vector<std::uint64_t> shape = shape_in(value_of(head, "shape"));
  if (shape.empty() || shape.size() > 2) {
    throw BadInput(concat("holds an array of ", shape.size(),
                          " dimensions; save one of samples, or of samples by channels"),
                   SourceState::unsupported);
  }
  if (std::ranges::count(shape, 0U) > 0) throw BadInput("holds an empty array");
  const bool is_one_row = shape.size() == 2 && shape[0] == 1;
  const std::uint64_t columns = shape.size() == 2 && !is_one_row ? shape[1] : 1;
  if (columns > kMaxColumns) {
    throw BadInput(concat("has ", columns, " columns; each channel must be a column"),
                   SourceState::unsupported);
  }
  header.samples = is_one_row ? shape[1] : shape[0];
  header.channels = static_cast<std::uint32_t>(columns);
  constexpr std::uint64_t kMaxBytes = std::numeric_limits<std::int64_t>::max() / 2;
  if (header.samples > kMaxBytes / columns / header.type.bytes()) refuse_damaged();

  const std::string_view order = value_of(head, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) refuse_damaged();
  header.is_by_channel = order.starts_with("True") && columns > 1;
  return header;
}

}  // namespace penstock
