#include "kernels/signal/filter_steps.hpp"
#include "kernels/signal/front_steps.hpp"
#include "kernels/signal/moments.hpp"
#include "kernels/signal/summary.hpp"

namespace penstock::kernels {
namespace {

/// The last item that starts at or before `row`.
template <class Entry>
__device__ std::uint32_t item_of(const Entry* entries, std::uint32_t count, std::uint32_t row) {
  // Every item has a row, so it is no later than this, and is this if all have just one.
  std::uint32_t late = min(row, count - 1);
  if (entries[late].first_row <= row) return late;
  std::uint32_t early = 0;
  while (late - early > 1) {
    const std::uint32_t middle = (early + late) / 2;
    (entries[middle].first_row <= row ? early : late) = middle;
  }
  return early;
}

/// A thread block for each part of each row.
template <class Args, class Entry, void (*kStep)(const Args&, const Row<Entry>&, int)>
__global__ void __launch_bounds__(team::kGpuThreads) on_rows(const __grid_constant__ Args args) {
  const Table<Entry>& table = args.rows.table;
  const std::uint32_t count = *table.count;
  if (count == 0) return;
  const std::uint32_t item = item_of(table.entries, count, blockIdx.y);
  const int channel = blockIdx.y - table.entries[item].first_row;
  if (channel >= table.entries[item].source->channels) return;
  kStep(args, {table, item, channel}, blockIdx.x);
}

template <class Args>
void launch(void (*kernel)(Args), const Args& args, int parts, CUstream_st* stream) {
  kernel<<<dim3(parts, args.rows.max_rows), team::kGpuThreads, 0, stream>>>(args);
}

}  // namespace

void signal_stats_cuda(const SignalStatsArgs& args, CUstream_st* stream) {
  launch(on_rows<SignalStatsArgs, StatsEntry, measure>, args, 1, stream);
}

void filter_cuda(const FilterArgs& args, CUstream_st* stream) {
  const int parts = divide_up(args.output_block, kFilterPart);
  if (args.may_have_front) launch(on_rows<FilterArgs, FilterEntry, run_front>, args, 1, stream);
  launch(on_rows<FilterArgs, FilterEntry, convolve>, args, parts, stream);
  launch(on_rows<FilterArgs, FilterEntry, keep_filter_history>, args, 1, stream);
}

void spectrum_cuda(const SpectrumArgs& args, CUstream_st* stream) {
  launch(on_rows<SpectrumArgs, SpectrumEntry, cut_segment>, args, args.shape.segments(), stream);
  fft_cuda(*args.plan, args.scratch);
  launch(on_rows<SpectrumArgs, SpectrumEntry, summarise>, args, args.shape.spectra(), stream);
}

}  // namespace penstock::kernels
