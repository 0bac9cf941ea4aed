#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/picture.hpp"

// Frames of any size and format to pictures of one. Each component is resized to whole levels, as
// OpenCV resizes 8-bit planes but for the rounding of averages. The results are mixed to whole
// levels of colour, which are then normalised. The twins' levels and u8 pictures are equal.

namespace penstock::kernels {

/// The level of every channel outside `Placement::target`, before it is normalised.
inline constexpr float kPaddingLevel = 114;

/// Where one of Y, U, V or R, G, B lies in a frame.
struct Component {
  std::uint8_t plane = 0;
  std::uint8_t offset = 0;  ///< Bytes into a pixel.
  std::uint8_t step = 1;    ///< Bytes from one pixel to the next.

  bool operator==(const Component&) const = default;
};

enum class ColorModel : std::uint8_t { gray, rgb, yuv420 };

struct PixelEncoding {
  ColorModel model = ColorModel::gray;
  std::array<Component, 3> components{};
  // Of YUV only: the matrix, as the shares of red and blue in luma, and the range.
  double red_share = 0.299;
  double blue_share = 0.114;
  bool full_range = false;
};

/// Makes a stored frame upright: first the flips, then the transposition.
struct Turn {
  bool flip_x = false;
  bool flip_y = false;
  bool transpose = false;
};

struct Placement {
  Rect crop;  ///< Of the frame as stored; not empty.
  Turn turn;
  Rect target;  ///< Of the picture; not empty.
  bool by_area = false;
};

/// The stored rows or columns behind one of the picture's. Linear interpolation reads the two
/// ends; an average by area also reads all between them, at full weight.
struct alignas(8) Tap {
  static constexpr int kLinearOne = 1 << 11;
  static constexpr int kAreaOne = 1 << 15;

  std::uint16_t first = 0;
  std::uint16_t last = 0;
  std::uint16_t first_weight = 0;
  std::uint16_t last_weight = 0;
};

/// How the planes of one resolution are resized.
struct Resampling {
  Rect crop;
  /// 0 for linear taps; else what turns a sum by area into a mean.
  float area_scale = 0;
};

/// All that is the same for a source's frames.
struct PreprocessPlan {
  static constexpr int kMixOne = 1 << 13;

  Placement placement;
  std::array<Resampling, 2> resampling;  ///< Of the first component, and of the other two.
  std::array<Component, 3> components;
  int components_read = 1;  ///< 1 or 3.
  /// For each channel of the picture: a factor for each component, then an offset. Factors are
  /// multiples of 1 / `kMixOne`, and the offset lies midway between two. So a mix of whole levels
  /// is exact in floats, fused or not, and is never a tie.
  std::array<std::array<float, 4>, 3> mix{};
  /// All of an NV12 frame is read, with linear taps and no transposition. The GPU has a short way.
  bool is_linear_nv12 = false;
};

PreprocessPlan plan_preprocess(const PixelEncoding& encoding, const Placement& placement,
                               const Picture& picture);

/// For each resampling, a tap for each column of the picture and then for each row.
std::vector<Tap> plan_taps(const PreprocessPlan& plan, const Picture& picture);

struct PreprocessEntry {
  const PreprocessPlan* plan = nullptr;
  const Tap* taps = nullptr;
  const std::byte* frame = nullptr;  ///< Of any alignment, as are its planes and pitches.
  std::byte* output = nullptr;
  std::array<std::uint32_t, 3> offset{};
  std::array<std::uint32_t, 3> pitch{};
};

struct PreprocessArgs {
  Table<PreprocessEntry> table;
  Picture picture;  ///< Only one of f16 or f32 may be padded.
  /// By channel, an element is level × gain + bias; for u8, rounded and clamped.
  std::array<float, 3> gain{1, 1, 1};
  std::array<float, 3> bias{};
};

/// Turns OpenCV's own threads off for the process, as lanes are the parallelism.
void preprocess_cpu(const PreprocessArgs& args);
void preprocess_cuda(const PreprocessArgs& args, CUstream_st* stream);

}  // namespace penstock::kernels
