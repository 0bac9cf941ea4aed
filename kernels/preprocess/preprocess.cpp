#include "kernels/preprocess/preprocess.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>
#include <span>

#include "kernels/preprocess/area.hpp"

namespace penstock::kernels {
namespace {

using Planes = std::array<cv::Mat, 3>;

/// A thread's intermediate pictures, which keep their memory from frame to frame.
struct Workspace {
  Planes resized;
  Planes transposed;
  std::array<cv::Mat, 4> unpacked;
  cv::Mat levels;
  Planes channels;
};

/// The crop of the plane that holds component `index`, resized and upright.
cv::Mat resize_plane(const PreprocessEntry& entry, int index, Workspace& work) {
  const PreprocessPlan& plan = *entry.plan;
  const Component& component = plan.components[index];
  const auto& [crop, area_scale] = plan.resampling[index == 0 ? 0 : 1];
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
  // OpenCV's averages are the GPU's only where it copies or halves, and it rounds the halves of
  // two channels to even.
  const bool halves = stored.size() == size * 2 && component.step != 2;
  if (area_scale == 0 || stored.size() == size || halves) {
    cv::resize(stored, resized, size, 0, 0, by_area ? cv::INTER_AREA : cv::INTER_LINEAR);
  } else if (stored.size() == size * 3 && component.step == 1) {
    average_thirds(stored, resized);  // 1080p to 360p is as common as halving.
  } else {
    average_upright(stored, turn, {target.width, target.height}, area_scale, resized);
    return resized;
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

/// Exact in 16 bits, which any vector unit multiplies eight or more at a time. For that, levels
/// count from 128, and each factor is split into 64ths and a small rest. A mix must stay within 512
/// of that middle, and those of YUV reach 423.
void mix_three(const Planes& planes, const std::array<float, 4>& mix, cv::Mat levels) {
  constexpr int kOne = PreprocessPlan::kMixOne;
  constexpr int kCoarseBits = 6;
  constexpr int kFineBits = 7;
  static_assert(kOne == 1 << (kCoarseBits + kFineBits));
  const auto narrow = [](int value) { return static_cast<std::int16_t>(value); };
  std::array<int, 4> fixed{};
  for (int i = 0; i < 4; ++i) fixed[i] = static_cast<int>(std::floor(mix[i] * kOne));
  fixed[3] += 128 * (fixed[0] + fixed[1] + fixed[2] - kOne) + kOne / 2;
  std::array<std::int16_t, 4> coarse{};
  std::array<std::int16_t, 4> fine{};
  for (int i = 0; i < 4; ++i) {
    coarse[i] = narrow((fixed[i] + (1 << (kFineBits - 1))) >> kFineBits);
    fine[i] = narrow(fixed[i] - (coarse[i] << kFineBits));
  }
  const int width = levels.cols;
  for (int y = 0; y < levels.rows; ++y) {
    const std::uint8_t* a = planes[0].ptr(y);
    const std::uint8_t* b = planes[1].ptr(y);
    const std::uint8_t* c = planes[2].ptr(y);
    std::uint8_t* to = levels.ptr(y);
    for (int x = 0; x < width; ++x) {
      const auto sum = [&](const std::array<std::int16_t, 4>& by) {
        return narrow((a[x] - 128) * by[0] + (b[x] - 128) * by[1] + (c[x] - 128) * by[2] + by[3]);
      };
      const std::int16_t level =
          narrow(narrow(sum(coarse) + (sum(fine) >> kFineBits)) >> kCoarseBits);
      to[x] = static_cast<std::uint8_t>(std::clamp<std::int16_t>(level, -128, 127) + 128);
    }
  }
}

void normalise(const cv::Mat& levels, float gain, float bias, int depth, cv::Mat& to) {
  if (depth != CV_8U || (gain == 1 && bias == 0)) return levels.convertTo(to, depth, gain, bias);
  // The GPU fuses the product with the sum, which decides near ties. OpenCV does so on some CPUs.
  std::array<std::uint8_t, 256> elements{};
  for (int level = 0; level < 256; ++level) {
    const float element = std::fma(static_cast<float>(level), gain, bias);
    elements[level] = static_cast<std::uint8_t>(std::rint(std::clamp(element, 0.0F, 255.0F)));
  }
  cv::LUT(levels, elements, to);
}

void preprocess_frame(const PreprocessArgs& args, const PreprocessEntry& entry, Workspace& work) {
  const Picture& picture = args.picture;
  const Rect& target = entry.plan->placement.target;
  const cv::Size size(picture.width, picture.height);
  const cv::Rect inside(target.x, target.y, target.width, target.height);
  const int depth = std::array{CV_8U, CV_16F, CV_32F}[static_cast<int>(picture.element)];
  const bool interleaved = !picture.planar && picture.stored_channels() > 1;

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
    normalise(work.levels, args.gain[channel], args.bias[channel], depth,
              interleaved ? work.channels[channel] : in_place);
  }
  if (interleaved) {
    // OpenCV 4.6 does not merge half floats, so they go as integers of their size.
    const int bits = depth == CV_16F ? CV_16U : depth;
    const int stored = picture.stored_channels();
    std::vector<cv::Mat> channels;
    for (int i = 0; i < picture.channels; ++i)
      channels.emplace_back(size, bits, work.channels[i].data);
    if (picture.is_padded) channels.resize(stored, cv::Mat::zeros(size, bits));
    cv::merge(channels, cv::Mat(size, CV_MAKETYPE(bits, stored), entry.output));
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
