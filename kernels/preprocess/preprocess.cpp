#include "kernels/preprocess/preprocess.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>
#include <span>

namespace penstock::kernels {
namespace {

using Planes = std::array<cv::Mat, 3>;

/// A thread's intermediate pictures, which keep their memory from frame to frame.
struct Workspace {
  std::vector<std::uint16_t> column_sums;
  Planes resized;
  Planes transposed;
  std::array<cv::Mat, 4> unpacked;
  cv::Mat levels;
  Planes channels;
};

/// OpenCV has vector code for halving only, and 1080p to 360p is as common.
void average_thirds(const cv::Mat& from, cv::Mat& to, std::vector<std::uint16_t>& columns) {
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

/// The crop of the plane that holds component `index`, resized and upright.
cv::Mat resize_plane(const PreprocessEntry& entry, int index, Workspace& work) {
  const PreprocessPlan& plan = *entry.plan;
  const Component& component = plan.components[index];
  const Rect& crop = plan.resampling[index == 0 ? 0 : 1].crop;
  const auto& [unused, turn, target, by_area] = plan.placement;
  const std::size_t pitch = entry.pitch[component.plane];
  const std::byte* corner = entry.frame + entry.offset[component.plane] + crop.y * pitch +
                            std::size_t{component.step} * crop.x;
  // Only read; cv::Mat has no form that says so.
  const cv::Mat stored(crop.height, crop.width, CV_8UC(component.step),
                       const_cast<std::byte*>(corner), pitch);

  cv::Mat& resized = work.resized[index];
  const cv::Size size = turn.transpose ? cv::Size(target.height, target.width)
                                       : cv::Size(target.width, target.height);
  if (by_area && component.step == 1 && stored.size() == size * 3) {
    average_thirds(stored, resized, work.column_sums);
  } else {
    cv::resize(stored, resized, size, 0, 0, by_area ? cv::INTER_AREA : cv::INTER_LINEAR);
  }
  if (turn.flip_x) cv::flip(resized, resized, 1);
  if (turn.flip_y) cv::flip(resized, resized, 0);
  if (!turn.transpose) return resized;
  cv::transpose(resized, work.transposed[index]);
  return work.transposed[index];
}

Planes resize_components(const PreprocessEntry& entry, Workspace& work) {
  const auto& components = entry.plan->components;
  Planes planes;
  for (int i = 0; i < entry.plan->components_read; ++i) {
    const bool is_packed = components[i].step > 1;
    if (i == 0 || components[i].plane != components[i - 1].plane) {
      planes[i] = resize_plane(entry, i, work);
      if (is_packed) cv::split(planes[i], work.unpacked.data());
    }
    if (is_packed) planes[i] = work.unpacked[components[i].offset];
  }
  return planes;
}

/// In 32nds of a level and 16 bits, which any vector unit multiplies eight or more at a time.
void mix_three(const Planes& planes, const std::array<float, 4>& mix, cv::Mat levels) {
  const auto fixed = [](float value) { return static_cast<std::int16_t>(std::lrint(value)); };
  const auto times = [](std::uint8_t level, std::int16_t factor) {
    const auto centred = static_cast<std::int16_t>(level << 8 ^ 0x8000);  // (level − 128) × 256
    return static_cast<std::int16_t>(centred * factor >> 16);
  };
  const std::array factors{fixed(mix[0] * 8192), fixed(mix[1] * 8192), fixed(mix[2] * 8192)};
  // Half a level to round, and a 32nd for what the products lose.
  const std::int16_t offset = fixed((mix[3] + 128 * (mix[0] + mix[1] + mix[2])) * 32 + 17);
  const int width = levels.cols;
  for (int y = 0; y < levels.rows; ++y) {
    const std::uint8_t* a = planes[0].ptr(y);
    const std::uint8_t* b = planes[1].ptr(y);
    const std::uint8_t* c = planes[2].ptr(y);
    std::uint8_t* to = levels.ptr(y);
    for (int x = 0; x < width; ++x) {
      const auto sum = static_cast<std::int16_t>(offset + times(a[x], factors[0]) +
                                                 times(b[x], factors[1]) + times(c[x], factors[2]));
      to[x] = static_cast<std::uint8_t>(std::clamp<std::int16_t>(sum, 0, 255 * 32) >> 5);
    }
  }
}

void preprocess_frame(const PreprocessArgs& args, const PreprocessEntry& entry, Workspace& work) {
  const Picture& picture = args.picture;
  const Rect& target = entry.plan->placement.target;
  const cv::Size size(picture.width, picture.height);
  const cv::Rect inside(target.x, target.y, target.width, target.height);
  const int depth = std::array{CV_8U, CV_16F, CV_32F}[static_cast<int>(picture.element)];
  const bool interleaved = !picture.planar && picture.channels > 1;

  const Planes planes = resize_components(entry, work);
  work.levels.create(size, CV_8U);
  if (inside.size() != size) std::fill_n(work.levels.ptr(), size.area(), kPaddingLevel);
  for (int channel = 0; channel < picture.channels; ++channel) {
    const std::array<float, 4>& mix = entry.plan->mix[channel];
    if (entry.plan->components_read == 1) {
      planes[0].convertTo(work.levels(inside), CV_8U, mix[0], mix[3]);
    } else {
      mix_three(planes, mix, work.levels(inside));
    }
    cv::Mat in_place(size, depth,
                     entry.output + picture.index(0, 0, channel) * picture.element_bytes());
    work.levels.convertTo(interleaved ? work.channels[channel] : in_place, depth,
                          args.gain[channel], args.bias[channel]);
  }
  if (interleaved) {
    // OpenCV 4.6 does not merge half floats, so they go as integers of their size.
    const int bits = depth == CV_16F ? CV_16U : depth;
    Planes channels;
    for (int i = 0; i < 3; ++i) channels[i] = cv::Mat(size, bits, work.channels[i].data);
    cv::merge(channels.data(), channels.size(), cv::Mat(size, CV_MAKETYPE(bits, 3), entry.output));
  }
}

}  // namespace

void preprocess_cpu(const PreprocessArgs& args) {
  static std::once_flag once;
  std::call_once(once, [] { cv::setNumThreads(0); });
  thread_local Workspace work;
  for (const PreprocessEntry& entry : std::span(args.table.entries, *args.table.count)) {
    preprocess_frame(args, entry, work);
  }
}

}  // namespace penstock::kernels
