#include "plugins/drawing/picture.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>
#include <vector>

#include "plugins/turn.hpp"

namespace penstock {
namespace {

/// Planes after the first are chroma, at half the size. The result may be a view of the frame.
cv::Mat plane_of(const Frame& frame, const std::byte* data, std::size_t index, int channels,
                 cv::Size size) {
  const auto side = [&](std::uint32_t whole) {
    return static_cast<int>(index == 0 ? whole : (whole + 1) / 2);
  };
  const Planes& planes = frame.item.planes;
  cv::Mat stored(side(frame.format.height), side(frame.format.width), CV_8UC(channels),
                 const_cast<std::byte*>(data) + planes.offset.at(index), planes.pitch.at(index));
  if (stored.size() == size) return stored;
  cv::Mat resized;
  cv::resize(stored, resized, size, 0, 0,
             size.width < stored.cols ? cv::INTER_AREA : cv::INTER_LINEAR);
  return resized;
}

/// `order` is where the three components are among the channels of `planes`.
cv::Mat gather(const std::vector<cv::Mat>& planes, std::array<int, 3> order) {
  cv::Mat picture(planes.front().size(), CV_8UC3);
  const std::array from_to{order[0], 0, order[1], 1, order[2], 2};
  cv::mixChannels(planes.data(), planes.size(), &picture, 1, from_to.data(), order.size());
  return picture;
}

/// OpenCV's own conversions know only BT.601, and only even sizes.
cv::Mat from_yuv(const std::vector<cv::Mat>& planes, const FrameFormat& format) {
  constexpr std::array<std::array<double, 2>, 3> kSharesByMatrix{
      {{0.299, 0.114}, {0.2126, 0.0722}, {0.2627, 0.0593}}};
  const auto [red, blue] = kSharesByMatrix.at(static_cast<std::size_t>(format.matrix));
  const double green = 1 - red - blue;
  const double y = format.full_range ? 1 : 255.0 / 219;
  const double chroma = format.full_range ? 1 : 255.0 / 224;
  const double u = 2 * (1 - blue) * chroma;
  const double v = 2 * (1 - red) * chroma;
  cv::Matx34d mix(y, 0, v, 0, y, -u * blue / green, -v * red / green, 0, y, u, 0, 0);
  const cv::Vec3d of_black = mix * cv::Vec4d(format.full_range ? 0 : 16, 128, 128, 0);
  for (int row = 0; row < 3; ++row) mix(row, 3) = -of_black[row];

  cv::Mat picture;
  cv::transform(gather(planes, {0, 1, 2}), picture, mix);
  return picture;
}

cv::Mat as_stored(const Frame& frame, cv::Size size) {
  const Item& item = frame.item;
  std::vector<std::byte> downloaded(item.on_device ? item.bytes : 0);
  if (item.on_device) item.slot->read(item.data, downloaded);
  const auto plane = [&](std::size_t index, int channels) {
    return plane_of(frame, item.on_device ? downloaded.data() : item.data, index, channels, size);
  };
  switch (frame.format.pixels) {
    case PixelFormat::nv12:
      return from_yuv({plane(0, 1), plane(1, 2)}, frame.format);
    case PixelFormat::i420:
      return from_yuv({plane(0, 1), plane(1, 1), plane(2, 1)}, frame.format);
    case PixelFormat::rgb:
      return gather({plane(0, 3)}, {0, 1, 2});
    case PixelFormat::bgr:
      return gather({plane(0, 3)}, {2, 1, 0});
    case PixelFormat::rgbx:
      return gather({plane(0, 4)}, {0, 1, 2});
    case PixelFormat::bgrx:
      return gather({plane(0, 4)}, {2, 1, 0});
    case PixelFormat::xrgb:
      return gather({plane(0, 4)}, {1, 2, 3});
    case PixelFormat::xbgr:
      return gather({plane(0, 4)}, {3, 2, 1});
    case PixelFormat::gray:
      break;
  }
  return gather({plane(0, 1)}, {0, 0, 0});
}

}  // namespace

cv::Size upright_size(const FrameFormat& format) {
  const auto width = static_cast<int>(format.width);
  const auto height = static_cast<int>(format.height);
  return turn_of(format.orientation).transpose ? cv::Size(height, width) : cv::Size(width, height);
}

cv::Size fitted(cv::Size size, cv::Size bounds) {
  const double scale = std::min(1.0 * bounds.width / size.width, 1.0 * bounds.height / size.height);
  return {std::max(1, cvRound(size.width * scale)), std::max(1, cvRound(size.height * scale))};
}

cv::Mat upright_picture(const Frame& frame, cv::Size size) {
  // Drawing stays on the caller's thread, and leaves the other cores to the sources.
  static std::once_flag once;
  std::call_once(once, [] { cv::setNumThreads(0); });

  const kernels::Turn turn = turn_of(frame.format.orientation);
  cv::Mat picture = as_stored(frame, turn.transpose ? cv::Size(size.height, size.width) : size);
  if (turn.flip_x) cv::flip(picture, picture, 1);
  if (turn.flip_y) cv::flip(picture, picture, 0);
  return turn.transpose ? cv::Mat(picture.t()) : picture;
}

}  // namespace penstock
