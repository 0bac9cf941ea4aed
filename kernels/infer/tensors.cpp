#include "kernels/infer/tensors.hpp"

#include <algorithm>
#include <array>
#include <opencv2/core.hpp>

#include "kernels/infer/rows.hpp"

namespace penstock::kernels {
namespace {

void to_floats(Number number, const std::byte* from, int count, float* to) {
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

}  // namespace

void feed_cpu(const FeedArgs& args) {
  std::byte* to = args.tensor;
  for (int index = 0; index < args.batch.rows; ++index, to += args.row_bytes) {
    const Batch::Row row = args.batch[index];
    if (row.index == 0) row.entry->failure->front() = '\0';
    if (args.samples.length == 0) {
      std::copy_n(row.entry->input, args.row_bytes, to);
    } else if (args.samples.number == Number::f16) {
      write_samples(row, args.samples, reinterpret_cast<cv::float16_t*>(to));
    } else {
      write_samples(row, args.samples, reinterpret_cast<float*>(to));
    }
  }
  std::fill(to, args.tensor + args.tensor_rows * args.row_bytes, std::byte{0});
}

void collect_cpu(const CollectArgs& args) {
  for (int row = 0; row < args.batch.rows; ++row) {
    to_floats(args.number, args.tensor + number_bytes(args.number) * args.count * row, args.count,
              floats_of(args.batch[row], args.row_bytes, args.offset_bytes));
  }
}

void spoil_cpu(const SpoilArgs& args) {
  spoil_row(args);
}

}  // namespace penstock::kernels
