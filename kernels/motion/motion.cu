#include "kernels/motion/blobs.hpp"
#include "kernels/motion/exposure.hpp"
#include "kernels/motion/lighting.hpp"

// Three launches, however many items of one source a job holds. An item's exposure is measured
// against the background that the item before it leaves, which would take a barrier across the
// grid for each. Instead the first kernel advances private copies of just the probed cells.

namespace penstock::kernels {
namespace motion {
namespace {

constexpr int kMarkRows = 4;
constexpr int kBlobThreads = 512;

/// A block for each source, a thread for each probe.
__global__ void __launch_bounds__(kProbes) measure_exposure(MotionArgs args) {
  __shared__ Votes votes;
  __shared__ Polls polls;
  __shared__ Exposure exposure;
  __shared__ Shift shifts[kBands];
  __shared__ Survey survey;
  __shared__ bool is_fresh;
  if (blockIdx.x >= *args.table.count) return;
  const Grid grid(args.picture);
  const MotionEntry* entries = args.table.entries + blockIdx.x;
  const std::uint32_t run = entries->run;
  const int thread = threadIdx.x;

  Cell cell{};
  for (std::uint32_t item = 0; item < run; ++item) {
    const MotionEntry& entry = entries[item];
    const int probe = entry.probes[thread];
    Greys greys{};
    std::uint32_t watched = 0;
    if (probe >= 0) {
      greys = load_greys(args.picture, entry.picture, probe % grid.columns, probe / grid.columns);
      watched = entry.watched[probe];
      if (item == 0 && !entry.reset) cell = reinterpret_cast<const Cell*>(entry.state)[probe];
    }
    PENSTOCK_ROLLED
    for (int i = thread; i < kBands * kChoices; i += kProbes) votes[i / kChoices][i % kChoices] = 0;
    if (thread == 0) {
      exposure = {};
      survey = {};
    }
    __syncthreads();
    // At a reset the cell is stale, but then neither the shifts nor the survey is used.
    vote(cell, greys, watched, votes);
    __syncthreads();
    if (thread < kBands) polls[thread] = count_votes(votes, thread);
    __syncthreads();
    if (thread < kBands) raise_medians(polls, thread, exposure);
    __syncthreads();
    if (thread < kBands) shifts[thread] = shift_of(polls, exposure, thread);
    __syncthreads();
    inspect(cell, greys, watched, shifts, entry.threshold, survey);
    __syncthreads();
    const Scratch scratch(entry.scratch, grid);
    if (thread == 0) {
      is_fresh = starts_afresh(survey, entry, lighting_in(entry.state, grid));
      *scratch.is_fresh = is_fresh;
    }
    __syncthreads();
    if (is_fresh) cell = first_cell(greys, entry);
    if (thread < kBands) {
      if (is_fresh) shifts[thread] = {};
      scratch.shifts[thread] = shifts[thread];
    }
    __syncthreads();
    if (item + 1 < run) advance(cell, greys, watched, shifts, entry);
  }
}

/// A warp for each word, a thread for each cell, which stays in registers for a source's items.
__global__ void __launch_bounds__(kWordCells* kMarkRows) mark_cells(MotionArgs args) {
  const Grid grid(args.picture);
  const int column = blockIdx.x * kWordCells + threadIdx.x;
  const int row = blockIdx.y * kMarkRows + threadIdx.y;
  if (blockIdx.z >= *args.table.count || row >= grid.rows) return;
  const MotionEntry* entries = args.table.entries + blockIdx.z;
  const std::uint32_t run = entries->run;
  if (run == 0) return;
  const bool is_cell = column < grid.columns;
  const int index = row * grid.columns + column;
  const int word = row * grid.row_words + blockIdx.x;

  Cell cell{};
  if (is_cell && !entries->reset) cell = reinterpret_cast<const Cell*>(entries->state)[index];
  for (std::uint32_t item = 0; item < run; ++item) {
    const MotionEntry entry = entries[item];
    const Scratch scratch(entry.scratch, grid);
    Mark mark{};
    if (is_cell) {
      const Greys greys = load_greys(args.picture, entry.picture, column, row);
      if (*scratch.is_fresh) cell = first_cell(greys, entry);
      mark = advance(cell, greys, entry.watched[index], scratch.shifts, entry);
    }
    scratch.marks[word * kWordCells + threadIdx.x] = mark;
    const std::uint32_t covered = __ballot_sync(~0U, mark.pixels != 0);
    if (threadIdx.x == 0) scratch.covered[word] = covered;
  }
  if (is_cell) reinterpret_cast<Cell*>(entries[run - 1].state)[index] = cell;
}

/// The lowest rank that is kept, found a bit at a time by the whole block. No two are equal.
__device__ std::uint64_t lowest_kept(const std::uint64_t* ranks, int found) {
  std::uint64_t lowest = 0;
  if (found <= kMaxMotionBoxes) return lowest;
  for (int bit = kRankBits - 1; bit >= 0; --bit) {
    const std::uint64_t trial = lowest | std::uint64_t{1} << bit;
    int reaching = 0;
    for (int first = 0; first < found; first += kBlobThreads) {
      const int i = first + threadIdx.x;
      reaching += __syncthreads_count(i < found && ranks[i] >= trial);
    }
    if (reaching >= kMaxMotionBoxes) lowest = trial;
  }
  return lowest;
}

/// A block for each item, a thread for each word: 512 pixels.
__global__ void __launch_bounds__(kBlobThreads) find_boxes(MotionArgs args) {
  __shared__ Tally tally;
  __shared__ int kept;
  if (blockIdx.x >= *args.table.count) return;
  const MotionEntry entry = args.table.entries[blockIdx.x];
  const Grid grid(args.picture);
  const Blobs blobs(grid, entry.scratch);
  const auto for_all_words = [&](auto step) {
    for (int word = threadIdx.x; word < grid.words(); word += kBlobThreads) step(word);
    __syncthreads();
  };

  if (threadIdx.x == 0) {
    tally = {};
    kept = 0;
  }
  for_all_words([&](int word) { blobs.widen(word); });
  for_all_words([&](int word) { blobs.join(word); });
  for_all_words([&](int word) { blobs.measure(word); });
  for_all_words([&](int word) { blobs.nominate(word, entry.min_area, tally); });

  const int found = tally.found;
  const std::uint64_t lowest = lowest_kept(blobs.ranks(), found);
  for (int i = threadIdx.x; i < found; i += kBlobThreads) {
    const std::uint64_t rank = blobs.ranks()[i];
    if (rank >= lowest) entry.result->boxes[atomicAdd(&kept, 1)] = blobs.box_of(rank);
  }
  if (threadIdx.x == 0) {
    entry.result->found = found;
    entry.result->area = tally.area;
  }
}

}  // namespace
}  // namespace motion

void motion_cuda(const MotionArgs& args, CUstream_st* stream) {
  using namespace motion;
  const Grid grid(args.picture);
  const std::uint32_t items = args.table.max_items;
  measure_exposure<<<items, kProbes, 0, stream>>>(args);
  mark_cells<<<dim3(grid.row_words, divide_up(grid.rows, kMarkRows), items),
               dim3(kWordCells, kMarkRows), 0, stream>>>(args);
  find_boxes<<<items, kBlobThreads, 0, stream>>>(args);
}

}  // namespace penstock::kernels
