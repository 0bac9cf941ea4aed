#include "kernels/motion/motion.hpp"

#include <algorithm>
#include <functional>

#include "kernels/motion/blobs.hpp"
#include "kernels/motion/exposure.hpp"
#include "kernels/motion/lighting.hpp"

namespace penstock::kernels {
namespace motion {
namespace {

using Shifts = std::array<Shift, kBands>;

Shifts measure_exposure(const Picture& picture, const MotionEntry& entry) {
  const Grid grid(picture);
  const auto* cells = reinterpret_cast<const Cell*>(entry.state);
  Votes votes{};
  for (const int probe : std::span(entry.probes, kProbes)) {
    if (probe < 0 || entry.reset) continue;
    const Greys greys =
        load_greys(picture, entry.picture, probe % grid.columns, probe / grid.columns);
    vote(cells[probe], greys, entry.watched[probe], votes);
  }
  Polls polls;
  for (int band = 0; band < kBands; ++band) polls[band] = count_votes(votes, band);
  Exposure exposure{};
  for (int band = 0; band < kBands; ++band) raise_medians(polls, band, exposure);
  Shifts shifts;
  for (int band = 0; band < kBands; ++band) shifts[band] = shift_of(polls, exposure, band);
  return shifts;
}

Survey survey_probes(const Picture& picture, const MotionEntry& entry, const Shifts& shifts) {
  const Grid grid(picture);
  const auto* cells = reinterpret_cast<const Cell*>(entry.state);
  Survey survey{};
  for (const int probe : std::span(entry.probes, kProbes)) {
    if (probe < 0 || entry.reset) continue;
    const Greys greys =
        load_greys(picture, entry.picture, probe % grid.columns, probe / grid.columns);
    inspect(cells[probe], greys, entry.watched[probe], shifts.data(), entry.threshold, survey);
  }
  return survey;
}

void mark_cells(const Picture& picture, const MotionEntry& entry, const Shifts& shifts,
                bool is_fresh) {
  const Grid grid(picture);
  const Scratch scratch(entry.scratch, grid);
  auto* cells = reinterpret_cast<Cell*>(entry.state);
  std::fill_n(scratch.covered, grid.words(), 0);
  for (int row = 0; row < grid.rows; ++row) {
    for (int column = 0; column < grid.columns; ++column) {
      const int index = row * grid.columns + column;
      const Greys greys = load_greys(picture, entry.picture, column, row);
      if (is_fresh) cells[index] = first_cell(greys, entry);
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
  using namespace motion;
  const Grid grid(args.picture);
  for (const MotionEntry& entry : std::span(args.table.entries, *args.table.count)) {
    const Shifts shifts = measure_exposure(args.picture, entry);
    const bool is_fresh = starts_afresh(survey_probes(args.picture, entry, shifts), entry,
                                        lighting_in(entry.state, grid));
    mark_cells(args.picture, entry, is_fresh ? Shifts{} : shifts, is_fresh);
    find_boxes(grid, entry);
  }
}

}  // namespace penstock::kernels
