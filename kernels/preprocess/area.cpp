#include "kernels/preprocess/area.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "kernels/preprocess/taps.hpp"

// Sums of floats depend on their order, so the order here is that of `average` in preprocess.cu:
// down the upright picture's columns and then along its rows, each from a tap's first to its last.

namespace penstock::kernels {
namespace {

// Neighbours in a row have unlike taps, but those in a column share theirs. So the sums along rows
// are made for a band of rows at once, with a row in each lane of a vector.
constexpr int kBand = 4;
using Floats [[gnu::vector_size(kBand * sizeof(float))]] = float;

// A transposed frame is turned for so many of the picture's rows at a time, to stay in the cache.
constexpr int kStrip = 8 * kBand;

/// A column's tap, with places that count samples and weights that include the scale.
struct Column {
  int first;
  int last;
  float first_weight;
  float last_weight;
};

/// A thread's intermediate values, which keep their memory from frame to frame.
struct Workspace {
  std::vector<std::uint8_t> transposed;
  std::vector<Column> columns;
  std::vector<float> sums;
  std::vector<float> band_sums;
  std::vector<float> band_means;
  std::vector<std::uint8_t> levels;
};

Tap upright_tap(const taps::Axis& axis, int index) {
  return taps::area_tap(axis, axis.flipped ? axis.resized - 1 - index : index);
}

/// cv::transpose moves single pixels, which takes several times as long as averaging them.
template <class Pixel>
void transpose_tiles(const cv::Mat& from, cv::Mat& to) {
  constexpr int kSide = 16 / sizeof(Pixel);
  constexpr std::size_t kRowBytes = kSide * sizeof(Pixel);
  using Tile = std::array<Pixel, kSide * kSide>;
  const auto shuffled = [](const Tile& tile) {
    Tile next;
    for (std::size_t i = 0; i < tile.size() / 2; ++i) {
      next[2 * i] = tile[i];
      next[2 * i + 1] = tile[tile.size() / 2 + i];
    }
    return next;
  };
  if (from.rows < kSide || from.cols < kSide) return cv::transpose(from, to);
  for (int top = 0; top < from.rows; top += kSide) {
    for (int left = 0; left < from.cols; left += kSide) {
      // The last tiles overlap their neighbours, so that all are whole.
      const int x = std::min(left, from.cols - kSide);
      const int y = std::min(top, from.rows - kSide);
      Tile tile;
      for (int i = 0; i < kSide; ++i)
        std::memcpy(&tile[i * kSide], from.ptr(y + i) + x * sizeof(Pixel), kRowBytes);
      // Each shuffle rotates the bits of a pixel's index by one, until row and column are swapped.
      for (int turned = 1; turned < kSide; turned *= 2) tile = shuffled(tile);
      for (int i = 0; i < kSide; ++i)
        std::memcpy(to.ptr(x + i) + y * sizeof(Pixel), &tile[i * kSide], kRowBytes);
    }
  }
}

/// The result lies in `bytes`.
cv::Mat transposed(const cv::Mat& from, std::vector<std::uint8_t>& bytes) {
  bytes.resize(std::max(bytes.size(), from.total() * from.elemSize()));
  cv::Mat to(from.cols, from.rows, from.type(), bytes.data());
  if (from.channels() == 1) {
    transpose_tiles<std::uint8_t>(from, to);
  } else if (from.channels() == 2) {
    transpose_tiles<std::uint16_t>(from, to);
  } else {
    cv::transpose(from, to);
  }
  return to;
}

/// `from` begins at row `top` of those that the tap counts.
void sum_down(const cv::Mat& from, int top, Tap tap, float* __restrict sums) {
  const int samples = from.cols * from.channels();
  const auto weight_of = [&](int row) -> std::uint16_t {
    return row == tap.last ? tap.last_weight : Tap::kAreaOne;
  };
  // The sum of two rows is below 2^24, so it is the same in integers.
  const int second = std::min<int>(tap.first + 1, tap.last);
  const std::uint16_t second_weight = weight_of(second);
  const std::uint8_t* a = from.ptr(tap.first - top);
  const std::uint8_t* b = from.ptr(second - top);
  for (int i = 0; i < samples; ++i) {
    sums[i] = static_cast<float>(a[i] * tap.first_weight + b[i] * second_weight);
  }
  for (int row = second + 1; row <= tap.last; ++row) {
    const std::uint8_t* levels = from.ptr(row - top);
    const std::uint16_t weight = weight_of(row);
    for (int i = 0; i < samples; ++i) sums[i] += static_cast<float>(levels[i] * weight);
  }
}

void interleave(const float* rows, std::ptrdiff_t samples, float* __restrict band) {
  for (std::ptrdiff_t i = 0; i < samples; ++i) {
    for (int lane = 0; lane < kBand; ++lane) band[i * kBand + lane] = rows[lane * samples + i];
  }
}

void sum_along(const float* sums, const std::vector<Column>& columns, int channels, float scale,
               float* __restrict means) {
  const auto at = [&](std::ptrdiff_t sample) {
    Floats lanes;
    std::memcpy(&lanes, sums + sample * kBand, sizeof(lanes));
    return lanes;
  };
  const float whole_weight = Tap::kAreaOne * scale;
  for (const Column& column : columns) {
    Floats mean = at(column.first) * column.first_weight;
    for (int i = column.first + channels; i < column.last; i += channels) {
      mean += at(i) * whole_weight;
    }
    mean += at(column.last) * column.last_weight;
    std::memcpy(means, &mean, sizeof(mean));
    means += kBand;
  }
}

void round_to_rows(const float* means, std::ptrdiff_t samples, std::uint8_t* __restrict rows) {
  for (std::ptrdiff_t i = 0; i < samples; ++i) {
    for (int lane = 0; lane < kBand; ++lane) {
      rows[lane * samples + i] = static_cast<std::uint8_t>(means[i * kBand + lane] + 0.5F);
    }
  }
}

}  // namespace

void average_thirds(const cv::Mat& from, cv::Mat& to) {
  thread_local std::vector<std::uint16_t> columns;
  to.create(from.rows / 3, from.cols / 3, CV_8U);
  columns.resize(from.cols);
  std::uint16_t* sums = columns.data();
  const std::ptrdiff_t width = to.cols;
  for (int y = 0; y < to.rows; ++y) {
    const std::uint8_t* a = from.ptr(3 * y);
    const std::uint8_t* b = from.ptr(3 * y + 1);
    const std::uint8_t* c = from.ptr(3 * y + 2);
    std::uint8_t* row = to.ptr(y);
    for (int x = 0; x < 3 * width; ++x) sums[x] = static_cast<std::uint16_t>(a[x] + b[x] + c[x]);
    for (std::ptrdiff_t x = 0; x < width; ++x) {
      const auto sum =
          static_cast<std::uint16_t>(sums[3 * x] + sums[3 * x + 1] + sums[3 * x + 2] + 4);
      row[x] = static_cast<std::uint8_t>(sum / 9);
    }
  }
}

void average_upright(const cv::Mat& stored, Turn turn, cv::Size size, float scale, cv::Mat& to) {
  thread_local Workspace work;
  const taps::Axis stored_x{0, stored.cols, turn.transpose ? size.height : size.width, turn.flip_x,
                            false};
  const taps::Axis stored_y{0, stored.rows, turn.transpose ? size.width : size.height, turn.flip_y,
                            true};
  const taps::Axis& along = turn.transpose ? stored_y : stored_x;
  const taps::Axis& down = turn.transpose ? stored_x : stored_y;
  const int channels = stored.channels();
  work.columns.clear();
  for (int x = 0; x < size.width; ++x) {
    const Tap tap = upright_tap(along, x);
    for (int channel = 0; channel < channels; ++channel) {
      work.columns.push_back({tap.first * channels + channel, tap.last * channels + channel,
                              static_cast<float>(tap.first_weight) * scale,
                              static_cast<float>(tap.last_weight) * scale});
    }
  }

  const std::ptrdiff_t read = std::ptrdiff_t{along.length} * channels;
  const std::ptrdiff_t written = std::ssize(work.columns);
  work.sums.resize(kBand * read);
  work.band_sums.resize(kBand * read);
  work.band_means.resize(kBand * written);
  work.levels.resize(kBand * written);
  to.create(size, stored.type());
  cv::Mat from = stored;
  int top = 0;
  for (int y = 0; y < size.height; y += kBand) {
    if (turn.transpose && y % kStrip == 0) {
      const Tap upper = upright_tap(down, y);
      const Tap lower = upright_tap(down, std::min(y + kStrip, size.height) - 1);
      top = std::min(upper.first, lower.first);
      from =
          transposed(stored.colRange(top, std::max(upper.last, lower.last) + 1), work.transposed);
    }
    const int rows = std::min(kBand, size.height - y);
    for (int lane = 0; lane < rows; ++lane) {
      sum_down(from, top, upright_tap(down, y + lane), &work.sums[lane * read]);
    }
    // Sums that another frame left in the spare lanes might not fit a level.
    std::fill(work.sums.begin() + rows * read, work.sums.end(), 0.0F);
    interleave(work.sums.data(), read, work.band_sums.data());
    sum_along(work.band_sums.data(), work.columns, channels, scale, work.band_means.data());
    round_to_rows(work.band_means.data(), written, work.levels.data());
    std::copy_n(work.levels.data(), rows * written, to.ptr(y));
  }
}

}  // namespace penstock::kernels
