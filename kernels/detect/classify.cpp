#include "kernels/detect/classify.hpp"

#include <algorithm>
#include <span>

namespace penstock::kernels {
namespace {

void rank_row(const Scores& scores, Activation activation, std::span<Ranked> best) {
  const Scorer score_of(scores, activation);
  std::ranges::fill(best, Ranked{});
  for (int index = 0; index < scores.count; ++index) {
    // By the model's own numbers, which still differ where the activation has saturated.
    const auto is_beaten = [&](const Ranked& other) {
      return other.index < 0 || scores[index] > scores[other.index];
    };
    if (!is_beaten(best.back())) continue;
    const float score = score_of(scores[index]);
    if (!std::isfinite(score)) continue;
    const auto place = std::ranges::find_if(best, is_beaten);
    std::shift_right(place, best.end(), 1);
    *place = {index, score};
  }
}

}  // namespace

void classify_cpu(const ClassifyArgs& args) {
  for (const ClassifyEntry& entry : std::span(args.table.entries, *args.table.count)) {
    for (int row = 0; row < entry.rows; ++row) {
      rank_row({.values = entry.scores + row * args.row_floats, .count = args.classes},
               args.activation, std::span(entry.result + row * args.top, args.top));
    }
  }
}

}  // namespace penstock::kernels
