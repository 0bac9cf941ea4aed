#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "kernels/signal/samples.hpp"
#include "kernels/signal/team.hpp"

// The one loader of samples. It gives counts, to be multiplied by `Row::scale`.

namespace penstock::kernels {

/// What a team works on.
template <class Entry>
struct Row {
  PENSTOCK_TWIN Row(const Table<Entry>& table, std::uint32_t item, int of_channel)
      : entry(table.entries + item), channel(of_channel), is_last(item + 1 == *table.count) {}

  PENSTOCK_TWIN double scale() const { return entry->source->scales[channel]; }
  PENSTOCK_TWIN bool is_complex() const { return kernels::is_complex(entry->source->encoding); }
  /// The job has no later item of this source.
  PENSTOCK_TWIN bool ends_run() const { return is_last || entry[1].starts_run; }
  /// No item of this job continues this one.
  PENSTOCK_TWIN bool ends_stretch() const { return ends_run() || entry[1].restarts; }

  template <class T>
  PENSTOCK_TWIN T* output(std::size_t row_bytes) const {
    return reinterpret_cast<T*>(entry->output + channel * row_bytes);
  }
  PENSTOCK_TWIN Sample* ring(const History& history) const {
    return reinterpret_cast<Sample*>(entry->state + channel * history.state_bytes);
  }

  const Entry* entry;
  int channel;
  bool is_last;
};

PENSTOCK_TWIN bool is_finite(Sample sample) {
  return std::isfinite(sample.re + sample.im);
}

/// For memory that the kernel does not write, which lets a GPU have many loads under way. On a CPU
/// it need not be aligned.
template <class T>
PENSTOCK_TWIN T load(const void* from) {
#ifdef __CUDA_ARCH__
  return __ldg(static_cast<const T*>(from));
#else
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
#endif
}

template <class T>
PENSTOCK_TWIN T load_big_endian(const std::byte* from) {
  using Bits = std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>;
  const std::uint32_t bits = load<Bits>(from);
  const std::uint32_t turned =
      bits << 24 | (bits & 0xff00) << 8 | (bits >> 8 & 0xff00) | bits >> 24;
  const auto own = static_cast<Bits>(turned >> (32 - 8 * sizeof(T)));
  T value;
  std::memcpy(&value, &own, sizeof value);
  return value;
}

template <class T, bool kBigEndian = false>
struct Real {
  PENSTOCK_TWIN Sample operator()(const std::byte* from) const {
    if constexpr (kBigEndian) {
      return {static_cast<double>(load_big_endian<T>(from)), 0};
    } else {
      return {static_cast<double>(load<T>(from)), 0};
    }
  }
};

template <class T, bool kBigEndian = false>
struct Pair {
  PENSTOCK_TWIN Sample operator()(const std::byte* from) const {
    constexpr double kZero = std::is_unsigned_v<T> ? 127.5 : 0;
    constexpr Real<T, kBigEndian> kPart;
    return {kPart(from).re - kZero, kPart(from + sizeof(T)).re - kZero};
  }
};

/// Calls `use(at, sample)` for every `team::kSize`th place from `at` to `end`, and returns the
/// next. The item's first sample is at `start`.
template <class Use>
PENSTOCK_TWIN int read_item(const BlockEntry& item, int channel, int start, int at, int end,
                            Use use) {
  const SampleLayout layout = *item.source;
  const std::byte* samples = item.input + channel * layout.channel_bytes;
  const auto read_as = [&](auto decode) {
    PENSTOCK_UNROLL_SOME
    for (; at < end; at += team::kSize) use(at, decode(samples + (at - start) * layout.step_bytes));
    return at;
  };
  switch (layout.encoding) {
    case Encoding::u8:
      return read_as(Real<std::uint8_t>{});
    case Encoding::i16le:
      return read_as(Real<std::int16_t>{});
    case Encoding::i16be:
      return read_as(Real<std::int16_t, true>{});
    case Encoding::i32le:
      return read_as(Real<std::int32_t>{});
    case Encoding::i32be:
      return read_as(Real<std::int32_t, true>{});
    case Encoding::f32le:
      return read_as(Real<float>{});
    case Encoding::f32be:
      return read_as(Real<float, true>{});
    case Encoding::cu8:
      return read_as(Pair<std::uint8_t>{});
    case Encoding::ci16le:
      return read_as(Pair<std::int16_t>{});
    case Encoding::ci8:
      return read_as(Pair<std::int8_t>{});
    case Encoding::ci16be:
      return read_as(Pair<std::int16_t, true>{});
    case Encoding::f64le:
      return read_as(Real<double>{});
    default:
      return read_as(Pair<float>{});
  }
}

/// The team calls `use(at, sample)` once for each of the row's samples from `from` to `to`.
template <class Entry, class Use>
PENSTOCK_TWIN void read_block(const Row<Entry>& row, int from, int to, Use use) {
  read_item(*row.entry, row.channel, 0, from + team::rank(), to, use);
}

/// Steps `item` back through its run to the one that holds sample `from`, or to the first. Returns
/// where that one starts.
template <class Entry>
PENSTOCK_TWIN int reach_back(const Entry*& item, int from) {
  int start = 0;
  while (start > from && !item->starts_run) start -= (--item)->length;
  return start;
}

/// Calls `use(at, sample)` for every `team::kSize`th place from `at` to `to`.
template <class Entry, class Use>
PENSTOCK_TWIN void read_own(const Row<Entry>& row, const History& history, int at, int to,
                            Use use) {
  const Entry* item = row.entry;
  int start = reach_back(item, at);
  for (const int end = std::min(start, to); at < end; at += team::kSize) {
    use(at, row.ring(history)[(row.entry->position + at) & (history.capacity - 1)]);
  }
  for (; start < to; start += (item++)->length) {
    at = read_item(*item, row.channel, start, at, std::min(start + item->length, to), use);
  }
}

/// As `read_block`, but `from` may be as low as `-entry->kept`. Which thread gets which sample does
/// not depend on where it was found, so neither does any sum.
template <class Entry, class Use>
PENSTOCK_TWIN void read_stream(const Row<Entry>& row, const History& history, int from, int to,
                               Use use) {
  read_own(row, history, from + team::rank(), to, use);
}

/// Adds what later jobs need of this one to the history. No kernel may be reading that.
template <class Entry>
PENSTOCK_TWIN void keep_history(const Row<Entry>& row, const History& history) {
  const Entry entry = *row.entry;
  if (entry.keep == 0 || !row.ends_run()) return;
  const Entry* item = row.entry;
  const int needed = entry.length - entry.keep;
  const int from = std::max(needed, reach_back(item, needed));
  Sample* ring = row.ring(history);
  read_stream(row, history, from, entry.length, [&](int at, Sample sample) {
    ring[(entry.position + at) & (history.capacity - 1)] = sample;
  });
}

}  // namespace penstock::kernels
