#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <variant>

#include "pipeline/api/ref.hpp"

namespace penstock {

/// The longest side of a frame, in pixels.
inline constexpr std::uint32_t kMaxFrameSide = 8192;

/// The most channels in a source of samples. Long blocks lower it: see `Ingest::commit`.
inline constexpr std::uint32_t kMaxChannels = 256;

/// Packed formats name their bytes in memory order; `x` is alpha or padding.
enum class PixelFormat : std::uint8_t { nv12, i420, rgb, bgr, rgbx, bgrx, xrgb, xbgr, gray };

enum class ColorMatrix : std::uint8_t { bt601, bt709, bt2020 };

/// What must be done to the stored picture to make it upright. Rotations are clockwise;
/// `transpose` flips across the upper-left diagonal, `transverse` across the upper-right one.
enum class Orientation : std::uint8_t {
  upright,
  rotate_90,
  rotate_180,
  rotate_270,
  flip_horizontal,
  flip_vertical,
  transpose,
  transverse,
};

/// All that a stage may derive per-source data from. A change of it restarts the source's state.
struct FrameFormat {
  std::uint32_t width = 0;  ///< As stored, before `orientation`.
  std::uint32_t height = 0;
  PixelFormat pixels = PixelFormat::nv12;
  ColorMatrix matrix = ColorMatrix::bt601;
  bool full_range = false;
  Orientation orientation = Orientation::upright;

  bool operator==(const FrameFormat&) const = default;
};

enum class SampleFormat : std::uint8_t {
  u8,
  i16le,
  i16be,
  i32le,
  i32be,
  f32le,
  f32be,
  cu8,
  ci16le,
  cf32le,
  ci8,
  ci16be,
  f64le,
};

/// Of interleaved samples. A change of it restarts the source's state.
struct BlockFormat {
  double rate_hz = 0;
  std::uint32_t channels = 1;
  SampleFormat samples = SampleFormat::f32le;
  /// What a raw count is worth before the source's `scale`: 1/32768 for 16-bit audio, whose full
  /// scale is 1. A stage that gives floats has applied both.
  double unit = 1;
  /// Of complex samples: the radio frequency that is at 0 Hz, if that is known.
  std::optional<double> center_hz;

  bool operator==(const BlockFormat&) const = default;
};

/// Of an item that is earlier records: its bytes are what a `DataWriter` holds, the `data` of none,
/// one or many. Only host stages read it, so any memory that its slot keeps alive will do.
struct RecordsFormat {
  bool operator==(const RecordsFormat&) const = default;
};

using Format = std::variant<FrameFormat, BlockFormat, RecordsFormat>;

/// Where a frame's planes lie. It may differ from one frame to the next.
struct Planes {
  std::array<std::uint32_t, 3> offset{};  ///< Bytes from `Item::data`.
  std::array<std::uint32_t, 3> pitch{};   ///< Bytes from one row to the next.
};

/// Keeps an item's memory alive. `Ingest::acquire` lends pinned ones; a source derives its own to
/// hold something else, such as a decoder's buffer that wraps one of those.
class Slot : public Counted {
 public:
  std::span<std::byte> memory;

  /// Copies an item's bytes to any host memory, and waits for that. Any thread may call it. A slot
  /// in device memory overrides it.
  virtual void read(const std::byte* from, std::span<std::byte> to) const {
    std::memcpy(to.data(), from, to.size());
  }
};

/// One video frame or one block of samples.
struct Item {
  Ref<Slot> slot;
  const std::byte* data = nullptr;  ///< Pinned, or if `on_device`, see `Slot::read`.
  std::uint32_t bytes = 0;
  std::uint32_t length = 1;  ///< 1 for a frame; samples per channel for a block.
  Planes planes;
  std::int64_t pts_ns = 0;   ///< On the source's own timeline, from 0.
  std::int64_t time_ns = 0;  ///< Since the Unix epoch; 0 stands for the time of the commit.
  bool on_device = false;
  /// Its decoder had to patch it, or one that it leans on. Stages repeat their last results for it,
  /// and it raises no event. Only an item that has `read_ns` may be.
  bool damaged = false;
  /// By `steady_ns`: when it reached us, if it was decoded on its way to the ring; or else 0.
  std::int64_t read_ns = 0;

  // Set by `Ingest::commit`.
  std::uint64_t seq = 0;
  std::uint64_t position = 0;   ///< In frames or samples, lost ones counted.
  std::int64_t arrival_ns = 0;  ///< By `steady_ns`.
};

}  // namespace penstock
