#include "kernels/infer/tensors.hpp"

#include <algorithm>
#include <array>
#include <opencv2/core.hpp>

#include "kernels/infer/rows.hpp"

namespace penstock::kernels {

void to_floats(const std::byte* from, Number number, std::span<float> to) {
  const auto count = static_cast<int>(to.size());
  if (count == 0) return;
  if (number == Number::i64) {  // OpenCV 4 has no such type.
    const auto* values = reinterpret_cast<const std::int64_t*>(from);
    std::transform(values, values + count, to.data(), [](auto n) { return static_cast<float>(n); });
    return;
  }
  constexpr std::array kByNumber{CV_8U, CV_8S, CV_32S, -1, CV_16F, CV_32F, CV_64F};
  const cv::Mat given(1, count, kByNumber.at(static_cast<std::size_t>(number)),
                      const_cast<std::byte*>(from));
  given.convertTo(cv::Mat(1, count, CV_32F, to.data()), CV_32F);
}

void from_floats(std::span<const float> from, Number number, std::byte* to) {
  const auto count = static_cast<int>(from.size());
  const int type = number == Number::u8 ? CV_8U : number == Number::f16 ? CV_16F : CV_32F;
  const cv::Mat given(1, count, CV_32F, const_cast<float*>(from.data()));
  given.convertTo(cv::Mat(1, count, type, to), type);
}

void count_rows_cpu(const CountRowsArgs& args) {
  *args.rows = 0;
  for (const InferEntry& entry : std::span(args.table.entries, *args.table.count)) {
    *args.rows += entry.rows;
    clear_failure(entry);
  }
}

void pad_cpu(const PadArgs& args) {
  for (int item = 0; item < static_cast<int>(*args.table.count); ++item) {
    for (int pixel = 0; pixel < args.from.width * args.from.height; ++pixel) {
      pad_pixel<cv::float16_t>(args, item, pixel);
    }
  }
}

void feed_cpu(const FeedArgs& args) {
  std::byte* to = args.tensor;
  for (int index = 0; args.batch.has(index); ++index, to += args.row_bytes) {
    const Batch::Row row = args.batch[index];
    if (row.index == 0) clear_failure(*row.entry);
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
  for (int row = 0; args.batch.has(row); ++row) {
    to_floats(args.tensor + number_bytes(args.number) * args.count * row, args.number,
              {floats_of(args.batch[row], args.row_bytes, args.offset_bytes),
               static_cast<std::size_t>(args.count)});
  }
}

void spoil_cpu(const SpoilArgs& args) {
  spoil_row(args);
}

}  // namespace penstock::kernels
