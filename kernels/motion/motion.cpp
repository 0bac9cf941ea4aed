#include "kernels/motion/motion.hpp"

#include <algorithm>
#include <functional>

#include "kernels/motion/blobs.hpp"
#include "kernels/motion/exposure.hpp"

namespace penstock::kernels {
namespace motion {
namespace {

using Shifts = std::array<Shift, kBands>;

Shifts measure_exposure(const Picture& picture, const MotionEntry& entry) {
  const Grid grid(picture);
  const auto* cells = reinterpret_cast<const Cell*>(entry.state);
  Votes votes{};
  for (const int probe : std::span(entry.probes, kProbes)) {
    if (probe < 0) continue;
    const Greys greys =
        load_greys(picture, entry.picture, probe % grid.columns, probe / grid.columns);
    vote(entry.reset ? first_cell(greys, entry) : cells[probe], greys, entry.watched[probe], votes);
  }
  Polls polls;
  for (int band = 0; band < kBands; ++band) polls[band] = count_votes(votes, band);
  Exposure exposure{};
  for (int band = 0; band < kBands; ++band) raise_medians(polls, band, exposure);
  Shifts shifts;
  for (int band = 0; band < kBands; ++band) shifts[band] = shift_of(polls, exposure, band);
  return shifts;
}

void mark_cells(const Picture& picture, const MotionEntry& entry, const Shifts& shifts) {
  const Grid grid(picture);
  const Scratch scratch(entry.scratch, grid);
  auto* cells = reinterpret_cast<Cell*>(entry.state);
  std::fill_n(scratch.covered, grid.words(), 0);
  for (int row = 0; row < grid.rows; ++row) {
    for (int column = 0; column < grid.columns; ++column) {
      const int index = row * grid.columns + column;
      const Greys greys = load_greys(picture, entry.picture, column, row);
      if (entry.reset) cells[index] = first_cell(greys, entry);
      const Mark mark = advance(cells[index], greys, entry.watched[index], shifts.data(), entry);
      if (mark.pixels == 0) continue;
      const int place = row * grid.row_words * kWordCells + column;
      scratch.marks[place] = mark;
      scratch.covered[place / kWordCells] |= 1U << place % kWordCells;
    }
  }
}

void find_boxes(const Grid& grid, const MotionEntry& entry) {
  const Blobs blobs(grid, entry.scratch);
  Tally tally{};
  for (int word = 0; word < grid.words(); ++word) blobs.widen(word);
  for (int word = 0; word < grid.words(); ++word) blobs.join(word);
  for (int word = 0; word < grid.words(); ++word) blobs.measure(word);
  for (int word = 0; word < grid.words(); ++word) blobs.nominate(word, entry.min_area, tally);

  std::uint64_t* ranks = blobs.ranks();
  const int kept = std::min(tally.found, kMaxMotionBoxes);
  std::nth_element(ranks, ranks + kept, ranks + tally.found, std::greater());
  entry.result->found = tally.found;
  entry.result->area = tally.area;
  for (int i = 0; i < kept; ++i) entry.result->boxes[i] = blobs.box_of(ranks[i]);
}

}  // namespace
}  // namespace motion

void motion_cpu(const MotionArgs& args) {
  for (const MotionEntry& entry : std::span(args.table.entries, *args.table.count)) {
    motion::mark_cells(args.picture, entry, motion::measure_exposure(args.picture, entry));
    motion::find_boxes(motion::Grid(args.picture), entry);
  }
}

}  // namespace penstock::kernels
