#include "kernels/infer/tensors.hpp"

#include <algorithm>
#include <array>
#include <opencv2/core.hpp>

#include "kernels/signal/row.hpp"

namespace penstock::kernels {

void to_floats_cpu(Number number, const std::byte* from, int count, float* to) {
  if (number == Number::i64) {  // OpenCV 4 has no such type.
    const auto* values = reinterpret_cast<const std::int64_t*>(from);
    std::transform(values, values + count, to, [](auto n) { return static_cast<float>(n); });
    return;
  }
  constexpr std::array kByNumber{CV_8U, CV_8S, CV_32S, -1, CV_16F, CV_32F, CV_64F};
  const cv::Mat given(1, count, kByNumber.at(static_cast<std::size_t>(number)),
                      const_cast<std::byte*>(from));
  given.convertTo(cv::Mat(1, count, CV_32F, to), CV_32F);
}

void samples_to_tensor_cpu(const BlockEntry& item, int first_channel, const SampleTensor& tensor,
                           std::byte* to) {
  std::fill_n(to, number_bytes(tensor.number) * tensor.planes * tensor.length, std::byte{0});
  const auto put = [&](int plane, int at, double value) {
    const int index = tensor.planar ? plane * tensor.length + at : at * tensor.planes + plane;
    if (tensor.number == Number::f16) {
      reinterpret_cast<cv::float16_t*>(to)[index] = cv::float16_t(static_cast<float>(value));
    } else {
      reinterpret_cast<float*>(to)[index] = static_cast<float>(value);
    }
  };
  const int parts = is_complex(item.source->encoding) ? 2 : 1;
  for (int plane = 0; plane < tensor.planes; plane += parts) {
    const int channel = first_channel + plane / parts;
    const double scale = item.source->scales[channel];
    read_item(item, channel, 0, 0, item.length, [&](int at, Sample sample) {
      put(plane, at, sample.re * scale);
      if (parts == 2) put(plane + 1, at, sample.im * scale);
    });
  }
}

}  // namespace penstock::kernels
