#include "pipeline/api/json_text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "pipeline/api/utf8.hpp"

namespace penstock::json {
namespace {

static_assert(std::endian::native == std::endian::little, "a word's lowest byte is stored first");

__extension__ using Wide = unsigned __int128;

constexpr std::uint64_t kEachByte = 0x0101'0101'0101'0101;
constexpr std::uint64_t kZeros = '0' * kEachByte;

template <class Word>
Word load(const char* from) {
  Word word;
  std::memcpy(&word, from, sizeof word);
  return word;
}

template <class Word>
void store(char* at, Word word) {
  std::memcpy(at, &word, sizeof word);
}

char* put(char* at, std::string_view text) {
  return std::copy(text.begin(), text.end(), at);
}

/// Whether all eight bytes stand for themselves between quotes. Each term sets a byte's top bit if
/// that is beyond ASCII, below a space, a quote or a backslash.
bool are_plain(std::uint64_t bytes) {
  const std::uint64_t marks = bytes | (bytes - ' ' * kEachByte) |
                              ((bytes ^ ('"' * kEachByte)) - kEachByte) |
                              ((bytes ^ ('\\' * kEachByte)) - kEachByte);
  return (marks & (0x80 * kEachByte)) == 0;
}

/// Copies a text, and returns whether it needs no escape. The last word overlaps the one before it,
/// so nothing outside the text is read.
bool copy_plain(char* at, std::string_view text) {
  const char* from = text.data();
  const std::size_t size = text.size();
  if (size >= 8) {
    for (std::size_t done = 0; done < size; done += 8) {
      const std::size_t place = std::min(done, size - 8);
      const auto word = load<std::uint64_t>(from + place);
      if (!are_plain(word)) return false;
      store(at + place, word);
    }
    return true;
  }
  if (size >= 4) {
    const auto first = load<std::uint32_t>(from);
    const auto last = load<std::uint32_t>(from + size - 4);
    store(at, first);
    store(at + size - 4, last);
    return are_plain(std::uint64_t{first} << 32 | last);
  }
  std::uint64_t word = kZeros;
  for (const char letter : text) word = word << 8 | static_cast<unsigned char>(*at++ = letter);
  return are_plain(word);
}

[[gnu::noinline]] char* put_escaped(char* at, std::string_view text) {
  constexpr std::string_view kNamed = "\"\\\b\f\n\r\t";
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text.front());
    std::size_t taken = 1;
    if (byte >= 0x80) {
      const Character character = first_character(text);
      taken = character.bytes;
      at = put(at, character.is_valid ? text.substr(0, taken) : "\xef\xbf\xbd");
    } else if (const std::size_t named = kNamed.find(text.front()); named < kNamed.size()) {
      *at++ = '\\';
      *at++ = "\"\\bfnrt"[named];
    } else if (byte < ' ') {
      at = put(at, byte < 0x10 ? "\\u000" : "\\u001");
      *at++ = "0123456789abcdef"[byte % 16];
    } else {
      *at++ = text.front();
    }
    text.remove_prefix(taken);
  }
  return at;
}

template <class Real>
[[gnu::noinline]] char* put_any_real(char* at, Real value) {
  if (!std::isfinite(value)) return put(at, "null");
  if (value == 0) return put(at, std::signbit(value) ? "-0.0" : "0.0");
  char* end = std::to_chars(at, at + kNumberBytes, value).ptr;
  const auto marks_real = [](char letter) { return letter == '.' || letter == 'e'; };
  return std::any_of(at, end, marks_real) ? end : put(end, ".0");
}

/// Nine decimal digits.
struct Digits {
  /// The eight come from halving the number three times, with all the halves in one word.
  explicit Digits(std::uint32_t number) : first(static_cast<char>('0' + number / 100'000'000)) {
    const std::uint64_t low = number % 100'000'000;
    const std::uint64_t fours = low / 10'000 | (low % 10'000) << 32;
    const std::uint64_t hundreds = (fours * 10'486 >> 20) & 0x7f'0000'007f;
    const std::uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    const std::uint64_t tens = (twos * 103 >> 10) & 0xf'000f'000f'000f;
    const std::uint64_t ones = tens | (twos - 10 * tens) << 8;
    rest = ones | kZeros;
    count = 9 - std::countl_zero(ones) / 8;
  }

  void store_at(char* at) const {
    *at = first;
    store(at + 1, rest);
  }

  char first;
  std::uint64_t rest;  ///< The other eight, as text.
  int count;           ///< Without the zeros at the end, but at least 1.
};

/// Writes d.dddddddd times 10 to the `exponent`, which is from -99 to 6, with a point or with an
/// exponent, whichever is shorter.
char* put_decimal(char* at, const Digits& digits, int exponent) {
  const int mantissa_bytes = digits.count > 1 ? digits.count + 1 : 1;
  const int fixed_bytes = exponent < 0 ? digits.count + 1 - exponent : exponent + 1;
  if (fixed_bytes > mantissa_bytes + 4) {
    digits.store_at(at + 1);
    at[0] = digits.first;
    at[1] = '.';
    at = put(at + mantissa_bytes, "e");
    *at++ = exponent < 0 ? '-' : '+';
    *at++ = static_cast<char>('0' + std::abs(exponent) / 10);
    *at++ = static_cast<char>('0' + std::abs(exponent) % 10);
    return at;
  }
  if (exponent < 0) {
    store(at, kZeros);
    at[1] = '.';
    digits.store_at(at + 1 - exponent);
    return at + fixed_bytes;
  }
  digits.store_at(at);
  at[exponent + 1] = '.';
  store(at + exponent + 2, digits.rest >> (8 * exponent));
  return at + std::max(digits.count, exponent + 2) + 1;
}

constexpr int kFractionBits = 60;
/// Beyond this, `Scale::step` would not be exact.
constexpr int kMostHalvings = 85;

/// For the floats that are a whole number halved so many times: the power of ten that puts them
/// from 1 to 10 apart.
struct Scale {
  std::uint64_t step = 0;  ///< How far apart, with `kFractionBits`.
  int decimals = 0;
};

constexpr auto kScales = [] {
  std::array<Scale, kMostHalvings + 1> scales{};
  Wide fives = 1;
  for (int halvings = 0, decimals = 0; halvings <= kMostHalvings; ++halvings) {
    if (fives << decimals < Wide{1} << halvings) {
      fives *= 5;
      ++decimals;
    }
    const Wide step = fives << (kFractionBits + decimals - halvings);
    scales.at(halvings) = {static_cast<std::uint64_t>(step), decimals};
  }
  return scales;
}();

}  // namespace

char* put_quoted(char* at, std::string_view text) {
  *at++ = '"';
  at = copy_plain(at, text) ? at + text.size() : put_escaped(at, text);
  *at = '"';
  return at + 1;
}

// From about 2e-19 to 8e6, the digits come from one exact product. Once it is scaled, the numbers
// that read back as the float span from 1 to 10. So at most one multiple of 10 is among them, which
// is then the shortest, and otherwise the nearest whole number is. That idea is from Giulietti's
// Schubfach. A power of two is left to the library, since its lower neighbour is nearer.
char* put_real(char* at, float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t fraction = bits & 0x7f'ffff;
  const int halvings = 150 - static_cast<int>(bits >> 23 & 0xff);
  if (fraction == 0 || halvings < 1 || halvings > kMostHalvings) return put_any_real(at, value);

  const auto [step, decimals] = kScales[halvings];
  const Wide scaled = Wide{fraction | 0x80'0000} * step;
  const auto whole_of = [](Wide number) {
    return static_cast<std::uint32_t>(number >> kFractionBits);
  };
  const std::uint32_t tens = whole_of(scaled + step / 2) / 10 * 10;
  // A tie goes to the even number.
  const std::uint64_t almost_half = (std::uint64_t{1} << (kFractionBits - 1)) - 1;
  const std::uint32_t nearest = whole_of(scaled + (almost_half + whole_of(scaled) % 2));
  const std::uint32_t number = tens > whole_of(scaled - step / 2) ? tens : nearest;

  constexpr std::array<std::uint32_t, 3> kPowers{1, 10, 100};
  const int lacking = int{number < 100'000'000} + int{number < 10'000'000};
  *at = '-';
  return put_decimal(at + (bits >> 31), Digits(number * kPowers[lacking]), 8 - lacking - decimals);
}

// Most doubles are times, or come from the configuration, and so have nine decimals at most. If up
// to 15 digits read back as a double, no others that are as few do.
char* put_real(char* at, double value) {
  constexpr std::uint64_t kBillion = 1'000'000'000;
  if (!(value >= 1e-3 && value < 1e5)) return put_any_real(at, value);
  const auto billionths = static_cast<std::uint64_t>(std::llround(value * kBillion));
  if (static_cast<double>(billionths) / kBillion != value) return put_any_real(at, value);
  at = put(std::to_chars(at, at + kNumberBytes, billionths / kBillion).ptr, ".");
  const Digits decimals(static_cast<std::uint32_t>(billionths % kBillion));
  decimals.store_at(at);
  return at + decimals.count;
}

}  // namespace penstock::json
