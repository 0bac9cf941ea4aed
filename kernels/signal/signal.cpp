#include <opencv2/core.hpp>

#include "kernels/signal/filter_steps.hpp"
#include "kernels/signal/front_steps.hpp"
#include "kernels/signal/moments.hpp"
#include "kernels/signal/summary.hpp"

namespace penstock::kernels {
namespace {

template <auto kStep, class Args>
void for_each_row(const Args& args, int parts = 1) {
  const auto& table = args.rows.table;
  for (std::uint32_t item = 0; item < *table.count; ++item) {
    for (int channel = 0; channel < table.entries[item].source->channels; ++channel) {
      for (int part = 0; part < parts; ++part) kStep(args, {table, item, channel}, part);
    }
  }
}

void transform(const SpectrumArgs& args, const Row<SpectrumEntry>& row, int /*part*/) {
  if (const int count = transforms_of(row); count > 0) {
    cv::Mat segments(count, args.shape.size, CV_32FC2,
                     segment_of(args, *row.entry, row.channel, 0));
    cv::dft(segments, segments, cv::DFT_ROWS);
  }
}

}  // namespace

void signal_stats_cpu(const SignalStatsArgs& args) {
  for_each_row<measure>(args);
}

void filter_cpu(const FilterArgs& args) {
  if (args.may_have_front) for_each_row<run_front>(args);
  for_each_row<convolve>(args, divide_up(args.output_block, kFilterPart));
  for_each_row<keep_filter_history>(args);
}

void spectrum_cpu(const SpectrumArgs& args) {
  for_each_row<cut_segment>(args, args.shape.segments());
  for_each_row<transform>(args);
  for_each_row<summarise>(args, args.shape.spectra());
}

}  // namespace penstock::kernels
