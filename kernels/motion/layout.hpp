#pragma once

#include "kernels/motion/motion.hpp"

// A picture is cut into cells of 4×4 pixels, and a row of cells into words of 32.

namespace penstock::kernels::motion {

inline constexpr int kCellSide = 4;
inline constexpr int kCellPixels = kCellSide * kCellSide;
inline constexpr int kWordCells = 32;
/// The most runs of set bits in a word.
inline constexpr int kWordRuns = kWordCells / 2;
inline constexpr int kProbes = 1024;
/// Exposure is followed for each band of this many levels of the background.
inline constexpr int kBandLevels = 8;
inline constexpr int kBands = 256 / kBandLevels;

struct Grid {
  PENSTOCK_TWIN explicit Grid(const Picture& picture)
      : columns(divide_up(picture.width, kCellSide)),
        rows(divide_up(picture.height, kCellSide)),
        row_words(divide_up(columns, kWordCells)) {}

  PENSTOCK_TWIN int cells() const { return columns * rows; }
  PENSTOCK_TWIN int words() const { return row_words * rows; }

  int columns;
  int rows;
  int row_words;
};

/// What a source's state holds for each cell.
struct alignas(16) Cell {
  std::array<std::uint16_t, kCellPixels> background;  ///< In 256ths of a level.
  // Moving means, in 16ths of a level: of its pixels' sum, and of that less the background's.
  std::int32_t recent_contrast;
  std::uint16_t recent_light;
  std::uint16_t is_covered;
  std::uint32_t changed_ms;  ///< When both sums last left those means briskly.
  std::uint32_t clear_ms;    ///< When the cell last showed the background.

  PENSTOCK_TWIN int level(int pixel) const { return (background[pixel] + 128) >> 8; }
};

/// What a source's state holds after its cells.
struct Lighting {
  std::uint32_t switched_ms;  ///< When the last switch was seen.
  std::uint32_t is_settling;  ///< Whether that was lately. No bool, so that no byte is padding.
};

PENSTOCK_TWIN Lighting& lighting_in(std::byte* state, const Grid& grid) {
  return *reinterpret_cast<Lighting*>(state + grid.cells() * sizeof(Cell));
}

/// How many levels exposure has added to the background of one band.
struct alignas(8) Shift {
  std::int16_t least;
  std::int16_t usual;
  std::int16_t most;
  std::int16_t undo;  ///< Takes a level of this band in the picture to the background's exposure.
};

/// What a cell shows in one picture.
struct alignas(4) Mark {
  std::uint16_t pixels;  ///< Those that differ from the background; 0 if they are too few.
  bool is_lively;
};

struct Blob {
  int x1;
  int y1;
  int x2;
  int y2;
  int area;
  int lively_area;
};

/// An item's scratch memory. Each step writes all that later ones read.
struct Scratch {
  static constexpr std::size_t kFixedBytes = kBands * sizeof(Shift) + sizeof(std::uint64_t);
  static constexpr std::size_t kWordBytes =
      kWordRuns * (sizeof(std::uint64_t) + sizeof(Blob) + sizeof(int)) + kWordCells * sizeof(Mark) +
      2 * sizeof(std::uint32_t);

  PENSTOCK_TWIN Scratch(std::byte* memory, const Grid& grid)
      : shifts(take<Shift>(memory, kBands)),
        is_fresh(take<bool>(memory, sizeof(std::uint64_t))),
        ranks(take<std::uint64_t>(memory, grid.words() * kWordRuns)),
        blobs(take<Blob>(memory, grid.words() * kWordRuns)),
        parents(take<int>(memory, grid.words() * kWordRuns)),
        marks(take<Mark>(memory, grid.words() * kWordCells)),
        covered(take<std::uint32_t>(memory, grid.words())),
        near(take<std::uint32_t>(memory, grid.words())) {}

  Shift* shifts;
  bool* is_fresh;        ///< Whether this picture becomes the background. Padded to align the next.
  std::uint64_t* ranks;  ///< Of the blobs found.
  Blob* blobs;           ///< By run.
  int* parents;          ///< By run.
  Mark* marks;           ///< By word and bit.
  std::uint32_t* covered;  ///< A bit for each cell whose mark has pixels.
  std::uint32_t* near;     ///< The same, with their eight neighbours.

 private:
  template <class T>
  PENSTOCK_TWIN static T* take(std::byte*& memory, int count) {
    T* taken = reinterpret_cast<T*>(memory);
    memory += sizeof(T) * count;
    return taken;
  }
};

}  // namespace penstock::kernels::motion
