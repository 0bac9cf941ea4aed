#include "kernels/preprocess/preprocess.hpp"

#include <algorithm>
#include <mutex>
#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>
#include <span>

namespace penstock::kernels {
namespace {

using Planes = std::array<cv::Mat, 3>;

/// A thread's intermediate pictures, which keep their memory from frame to frame.
struct Workspace {
  Planes resized;
  Planes transposed;
  Planes extracted;
  cv::Mat levels;
  Planes channels;
};

/// The crop of the plane that holds component `index`, resized and upright.
cv::Mat resize_plane(const PreprocessEntry& entry, int index, Workspace& work) {
  const PreprocessPlan& plan = *entry.plan;
  const Component& component = plan.components[index];
  const Rect& crop = plan.resampling[index == 0 ? 0 : 1].crop;
  const auto& [unused, turn, target, by_area] = plan.placement;
  const std::size_t pitch = entry.pitch[component.plane];
  const std::byte* corner = entry.frame + entry.offset[component.plane] + crop.y * pitch +
                            std::size_t{component.step} * crop.x;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): cv::Mat has no read-only form.
  const cv::Mat stored(crop.height, crop.width, CV_8UC(component.step),
                       const_cast<std::byte*>(corner), pitch);

  cv::Mat& resized = work.resized[index];
  cv::resize(stored, resized,
             turn.transpose ? cv::Size(target.height, target.width)
                            : cv::Size(target.width, target.height),
             0, 0, by_area ? cv::INTER_AREA : cv::INTER_LINEAR);
  if (turn.flip_x) cv::flip(resized, resized, 1);
  if (turn.flip_y) cv::flip(resized, resized, 0);
  if (!turn.transpose) return resized;
  cv::transpose(resized, work.transposed[index]);
  return work.transposed[index];
}

Planes resize_components(const PreprocessEntry& entry, Workspace& work) {
  const auto& components = entry.plan->components;
  Planes planes;
  cv::Mat plane;
  for (int i = 0; i < entry.plan->components_read; ++i) {
    if (i == 0 || components[i].plane != components[i - 1].plane) {
      plane = resize_plane(entry, i, work);
    }
    if (plane.channels() > 1) cv::extractChannel(plane, work.extracted[i], components[i].offset);
    planes[i] = plane.channels() > 1 ? work.extracted[i] : plane;
  }
  return planes;
}

void mix_three(const Planes& planes, std::array<float, 4> mix, cv::Mat& levels) {
  const int width = levels.cols;
  for (int y = 0; y < levels.rows; ++y) {
    const std::uint8_t* a = planes[0].ptr(y);
    const std::uint8_t* b = planes[1].ptr(y);
    const std::uint8_t* c = planes[2].ptr(y);
    std::uint8_t* to = levels.ptr(y);
    for (int x = 0; x < width; ++x) {
      const auto level = static_cast<std::int16_t>(
          mix[3] + 0.5F + mix[0] * static_cast<float>(a[x]) + mix[1] * static_cast<float>(b[x]) +
          mix[2] * static_cast<float>(c[x]));
      to[x] = static_cast<std::uint8_t>(std::clamp<std::int16_t>(level, 0, 255));
    }
  }
}

/// Reads only the planes that have a part in the channel.
void mix_channel(const Planes& planes, const std::array<float, 4>& mix, cv::Mat levels) {
  std::array<int, 3> used{};
  int count = 0;
  for (int i = 0; i < 3; ++i) {
    if (mix[i] != 0) used[count++] = i;
  }
  if (count == 1) {
    planes[used[0]].convertTo(levels, CV_8U, mix[used[0]], mix[3]);
  } else if (count == 2) {
    cv::addWeighted(planes[used[0]], mix[used[0]], planes[used[1]], mix[used[1]], mix[3], levels);
  } else {
    mix_three(planes, mix, levels);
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
    mix_channel(planes, entry.plan->mix[channel], work.levels(inside));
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
