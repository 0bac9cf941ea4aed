#pragma once

#include <opencv2/core.hpp>
#include <vector>

#include "kernels/picture.hpp"

// Between a kernel's pictures and OpenCV's, which are the references here.

namespace penstock::kernels {

inline cv::Rect cv_rect(const Rect& rect) {
  return {rect.x, rect.y, rect.width, rect.height};
}

inline int cv_depth(const Picture& picture) {
  if (picture.element == Element::u8) return CV_8U;
  return picture.element == Element::f16 ? CV_16F : CV_32F;
}

inline cv::Mat noise(cv::RNG& random, int width, int height, int channels = 1) {
  cv::Mat image(height, width, CV_8UC(channels));
  random.fill(image, cv::RNG::UNIFORM, 0, 256);
  return image;
}

inline std::vector<std::byte> encode(const cv::Mat& image, const Picture& picture) {
  const cv::Mat by_pixel = image.clone().reshape(1, picture.width * picture.height);
  std::vector<std::byte> bytes(picture.bytes());
  const cv::Mat ordered = picture.planar ? cv::Mat(by_pixel.t()) : by_pixel;
  ordered.convertTo(cv::Mat(ordered.size(), cv_depth(picture), bytes.data()), cv_depth(picture));
  return bytes;
}

/// Gives doubles, with channels side by side.
inline cv::Mat decode(std::vector<std::byte> bytes, const Picture& picture) {
  if (picture.is_padded) {
    cv::Mat padded;
    cv::Mat(picture.width * picture.height, Picture::kPaddedChannels, cv_depth(picture),
            bytes.data())
        .convertTo(padded, CV_64F);
    CV_Assert(cv::countNonZero(padded.colRange(picture.channels, padded.cols)) == 0);
    return padded.colRange(0, picture.channels).clone().reshape(picture.channels, picture.height);
  }
  const int rows = picture.planar ? picture.channels : picture.width * picture.height;
  const int columns = picture.width * picture.height * picture.channels / rows;
  cv::Mat values;
  cv::Mat(rows, columns, cv_depth(picture), bytes.data()).convertTo(values, CV_64F);
  return (picture.planar ? cv::Mat(values.t()) : values).reshape(picture.channels, picture.height);
}

}  // namespace penstock::kernels
