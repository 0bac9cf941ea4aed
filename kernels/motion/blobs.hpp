#pragma once

#include "kernels/intrinsics.hpp"
#include "kernels/motion/layout.hpp"

// Connected components, by union-find over runs of set bits within a word. Covered cells are
// widened by one, which closes gaps of two; boxes are of the differing pixels alone.

namespace penstock::kernels::motion {

/// A blob is motion if one part in this many is lively. Otherwise it is something at rest, or the
/// ghost of something that has left.
inline constexpr int kLivelyShare = 50;

/// A rank is a blob's area and then, to settle ties, its run counted backwards.
inline constexpr int kRankRunBits = 21;
inline constexpr int kRankBits = kRankRunBits + 27;

struct Tally {
  int found;
  int area;
};

/// Each step is taken for all words, in any order or at once, before the next starts.
class Blobs {
 public:
  PENSTOCK_TWIN Blobs(const Grid& grid, std::byte* scratch) : grid_(grid), at_(scratch, grid) {}

  PENSTOCK_TWIN void widen(int word) const {
    const int column = word % grid_.row_words;
    const std::uint32_t middle = tall(word);
    const std::uint32_t near = middle | middle << 1 | middle >> 1 |
                               (column > 0 ? tall(word - 1) >> 31 : 0) |
                               (column + 1 < grid_.row_words ? tall(word + 1) << 31 : 0);
    at_.near[word] = near;
    for (std::uint32_t left = starts(near); left != 0; left &= left - 1) {
      const int run = run_at(word, near, lowest_bit(left));
      at_.parents[run] = run;
      at_.blobs[run] = empty_blob();
    }
  }

  PENSTOCK_TWIN void join(int word) const {
    const std::uint32_t near = at_.near[word];
    if (word >= grid_.row_words) {
      const int upper = word - grid_.row_words;
      const std::uint32_t above = at_.near[upper];
      for (std::uint32_t left = starts(near & above); left != 0; left &= left - 1) {
        const int bit = lowest_bit(left);
        unite(run_at(word, near, bit), run_at(upper, above, bit));
      }
    }
    if (word % grid_.row_words > 0 && (near & at_.near[word - 1] >> 31) != 0) {
      unite(run_at(word, near, 0), run_at(word - 1, at_.near[word - 1], 31));
    }
  }

  /// Adds each run's pixels to the blob of its root.
  PENSTOCK_TWIN void measure(int word) const {
    const std::uint32_t near = at_.near[word];
    for (std::uint32_t left = at_.covered[word]; left != 0;) {
      const int bit = lowest_bit(left);
      // The carry clears the rest of the run.
      const std::uint32_t cells = left & ~(near + (1U << bit));
      left &= ~cells;
      const Blob part = measure_cells(word, cells);
      Blob& blob = at_.blobs[root_of(run_at(word, near, bit))];
      atomic_min(blob.x1, part.x1);
      atomic_min(blob.y1, part.y1);
      atomic_max(blob.x2, part.x2);
      atomic_max(blob.y2, part.y2);
      atomic_add(blob.area, part.area);
      atomic_add(blob.lively_area, part.lively_area);
    }
  }

  /// Lists the ranks of the blobs that are motion. Only roots have an area.
  PENSTOCK_TWIN void nominate(int word, int min_area, Tally& tally) const {
    const std::uint32_t near = at_.near[word];
    for (std::uint32_t left = starts(near); left != 0; left &= left - 1) {
      const int run = run_at(word, near, lowest_bit(left));
      const Blob& blob = at_.blobs[run];
      if (blob.area < min_area || blob.lively_area <= blob.area / kLivelyShare) continue;
      atomic_add(tally.area, blob.area);
      at_.ranks[atomic_add(tally.found, 1)] =
          static_cast<std::uint64_t>(blob.area) << kRankRunBits | (kLastRun - run);
    }
  }

  PENSTOCK_TWIN std::uint64_t* ranks() const { return at_.ranks; }

  PENSTOCK_TWIN MotionBox box_of(std::uint64_t rank) const {
    const Blob& blob = at_.blobs[kLastRun - (rank & kLastRun)];
    return {static_cast<std::uint16_t>(blob.x1), static_cast<std::uint16_t>(blob.y1),
            static_cast<std::uint16_t>(blob.x2), static_cast<std::uint16_t>(blob.y2), blob.area};
  }

 private:
  static constexpr int kLastRun = (1 << kRankRunBits) - 1;

  PENSTOCK_TWIN static Blob empty_blob() { return {.x1 = INT32_MAX, .y1 = INT32_MAX}; }

  PENSTOCK_TWIN static std::uint32_t starts(std::uint32_t bits) { return bits & ~(bits << 1); }

  /// Runs start at least two bits apart, so half the start tells them apart.
  PENSTOCK_TWIN static int run_at(int word, std::uint32_t bits, int bit) {
    return word * kWordRuns + (highest_bit(~bits & ((1U << bit) - 1)) + 1) / 2;
  }

  /// A word of covered cells, with those above and below.
  PENSTOCK_TWIN std::uint32_t tall(int word) const {
    const int step = grid_.row_words;
    return at_.covered[word] | (word >= step ? at_.covered[word - step] : 0) |
           (word + step < grid_.words() ? at_.covered[word + step] : 0);
  }

  /// Shortens the path as it goes. Other threads do too, but any value that a parent ever has is an
  /// ancestor, and a root's changes in `unite` only.
  PENSTOCK_TWIN int root_of(int run) const {
    volatile int* parents = at_.parents;
    for (int parent = parents[run]; parent != run;) {
      const int next = parents[parent];
      if (next != parent) parents[run] = next;
      run = parent;
      parent = next;
    }
    return run;
  }

  /// The lower root wins, so a blob's root is its first run whatever the order of threads.
  PENSTOCK_TWIN void unite(int a, int b) const {
    while (true) {
      a = root_of(a);
      b = root_of(b);
      const int lower = std::min(a, b);
      const int higher = std::max(a, b);
      if (a == b || atomic_replace(at_.parents[higher], higher, lower) == higher) return;
    }
  }

  PENSTOCK_TWIN Blob measure_cells(int word, std::uint32_t cells) const {
    const int top = word / grid_.row_words * kCellSide;
    const int first_column = word % grid_.row_words * kWordCells;
    Blob blob = empty_blob();
    std::uint32_t all_pixels = 0;
    for (; cells != 0; cells &= cells - 1) {
      const int bit = lowest_bit(cells);
      const Mark mark = at_.marks[word * kWordCells + bit];
      const std::uint32_t pixels = mark.pixels;
      const std::uint32_t columns = (pixels | pixels >> 4 | pixels >> 8 | pixels >> 12) & 15;
      const int left = (first_column + bit) * kCellSide;
      blob.x1 = std::min(blob.x1, left + lowest_bit(columns));
      blob.x2 = left + highest_bit(columns) + 1;
      blob.area += count_bits(pixels);
      blob.lively_area += mark.is_lively ? count_bits(pixels) : 0;
      all_pixels |= pixels;
    }
    blob.y1 = top + lowest_bit(all_pixels) / kCellSide;
    blob.y2 = top + highest_bit(all_pixels) / kCellSide + 1;
    return blob;
  }

  Grid grid_;
  Scratch at_;
};

}  // namespace penstock::kernels::motion
