#pragma once

#include <cstring>

#include "kernels/signal/samples.hpp"
#include "kernels/signal/team.hpp"

// A sensor that is stuck holds one exact value, which a filter would hide: its output fades as if
// the machine had stopped. So the last bit of each float that a stage gives says whether the source
// changed at that sample. It passes through histories and decimation with no memory of its own.

namespace penstock::kernels {

PENSTOCK_TWIN float marked(double value, bool changes) {
  auto narrow = static_cast<float>(value);
  std::uint32_t bits = 0;
  std::memcpy(&bits, &narrow, sizeof bits);
  bits = (bits & ~1U) | (changes ? 1U : 0U);
  std::memcpy(&narrow, &bits, sizeof bits);
  return narrow;
}

/// Whether the source changed at `sample`. `other` is the one before it, and is not needed if
/// `is_marked`.
PENSTOCK_TWIN bool changes(bool is_marked, Sample sample, Sample other) {
  if (!is_marked) return sample.re != other.re || sample.im != other.im;
  const auto narrow = static_cast<float>(sample.re);
  std::uint32_t bits = 0;
  std::memcpy(&bits, &narrow, sizeof bits);
  return (bits & 1) != 0;
}

/// Finds for how many of a span's last samples the source held one value. Each thread has one.
class HeldCount {
 public:
  PENSTOCK_TWIN HeldCount(const SampleLayout& layout, int from, Sample last)
      : is_marked_(layout.is_marked), since_(from), last_(last) {}

  /// In rising order of `at`. A marked sample starts a value, and one unlike the last ends one.
  PENSTOCK_TWIN void add(int at, Sample sample) {
    if (changes(is_marked_, sample, last_)) since_ = is_marked_ ? at : at + 1;
  }

  /// The whole team.
  PENSTOCK_TWIN int before(int to) const { return to - team::max(since_); }

 private:
  bool is_marked_;
  int since_;
  Sample last_;
};

}  // namespace penstock::kernels
