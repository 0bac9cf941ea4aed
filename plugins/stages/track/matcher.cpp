#include "plugins/stages/track/matcher.hpp"

#include <algorithm>
#include <numeric>

namespace penstock {
namespace {

using Round = Matcher::Round;

// Overlaps are intersection over union. The first is SORT's, and the second ByteTrack's.
constexpr double kStrongOverlap = 0.3;
constexpr double kWeakOverlap = 0.5;
constexpr double kLastOverlap = 0.4;
/// Boxes under two labels that overlap this much are one object. Detectors suppress those of one
/// label at 0.7 or less, and a rider overlaps a bicycle by far less.
constexpr double kDuplicateOverlap = 0.7;
/// Once a track has had a few hits, a label that it never had needs much the same box: a car that
/// is now a truck, and not a dog beside it.
constexpr double kRelabelledOverlap = 0.5;
constexpr std::int64_t kHitsToKnowLabels = 5;

/// How many standard deviations from its prediction a box is still near.
constexpr double kNearSpreads = 3.5;
/// The overlap that near boxes must have when laid on each other.
constexpr double kNearLikeness = 0.4;

/// Between embeddings: from this cosine on, two boxes within two sizes may be one object that has
/// turned back.
constexpr double kSameLook = 0.8;
constexpr double kLookSizes = 2;
/// Two people's cosine is some 0.25 below one person's, which must outweigh a better overlap.
constexpr double kLookWeight = 4;

/// The best that a track keeps. It bounds the assignment's work when all boxes overlap.
constexpr std::size_t kMaxOffers = 16;
/// The largest tracks tell how the picture has moved. Fewer than four may just move alike, and
/// those whom a shift suits must outnumber the others three to one.
constexpr std::size_t kLeastWitnesses = 4;
constexpr std::size_t kMajority = 3;
constexpr std::size_t kMostWitnesses = 12;
/// A shift of up to so many sizes is believed if it raises their mean overlap by more than jitter
/// does.
constexpr double kShiftSizes = 1.5;
constexpr double kShiftGain = 0.03;
/// Each witness proposes the shifts to so many boxes like it, the nearest first.
constexpr std::size_t kShiftsPerWitness = 3;

/// From 0 to 1. It finds what is too small or too fast for its boxes to overlap.
double nearness(const BoxFilter& filter, const ObjectBox& seen) {
  const ObjectBox expected = filter.box();
  const double alike = likeness(expected, seen);
  if (alike < kNearLikeness) return 0;
  const double across = (seen.x - expected.x) / filter.spread_x() / kNearSpreads;
  const double down = (seen.y - expected.y) / filter.spread_y() / kNearSpreads;
  return alike * std::max(1 - std::hypot(across, down), 0.0);
}

std::optional<double> cosine(const TrackState& track, const Detection& detection) {
  const std::vector<float>& look = track.appearance;
  if (look.empty() || look.size() != detection.embedding.size()) return std::nullopt;
  return std::inner_product(look.begin(), look.end(), detection.embedding.begin(), 0.0F);
}

void keep_best(std::vector<AssignmentSolver::Offer>& offers, std::size_t most) {
  if (offers.size() <= most) return;
  std::ranges::nth_element(offers, offers.begin() + static_cast<std::ptrdiff_t>(most),
                           std::greater(), &AssignmentSolver::Offer::worth);
  offers.resize(most);
}

bool takes_part(const TrackState& track, Round round) {
  if (track.misses == 0) return false;
  if (round == Round::leap) return track.hits == 1 && track.misses == 1;
  return track.number != 0 || round == Round::near;
}

/// 0 if the two cannot be one object.
double worth_of(const TrackState& track, const Detection& detection, Round round) {
  const ObjectBox expected = track.filter.box();
  const bool is_known_label = (track.labels & detection.labels) != 0;
  const double for_label = is_known_label ? 1 : 0.5;
  if (round == Round::leap) {
    const double alike = likeness(expected, detection.box);
    const double closeness = 1 - sizes_apart(expected, detection.box) / kLeapSizes;
    return alike < kLeapLikeness ? 0 : for_label * alike * std::max(closeness, 0.0);
  }
  const double shared = overlap(expected, detection.box);
  const bool is_stranger = !is_known_label && track.hits >= kHitsToKnowLabels;
  const double least = round == Round::weak ? kWeakOverlap
                       : is_stranger        ? kRelabelledOverlap
                                            : kStrongOverlap;
  double worth = shared >= least ? shared : 0;
  // It may have stopped, so where it was last seen counts too, as in OC-SORT.
  if (round == Round::near && worth == 0 && track.misses == 1) {
    const double with_last = overlap(track.last, detection.box);
    if (with_last >= std::max(least, kLastOverlap)) worth = with_last / 2;
  }
  // A track that has been missed is so unsure of its place that it would take a newcomer's.
  if (round == Round::near && track.misses == 1 && !is_stranger)
    worth += nearness(track.filter, detection.box);
  if (const std::optional<double> look = cosine(track, detection)) {
    const bool has_turned = *look >= kSameLook && round != Round::weak &&
                            sizes_apart(track.last, detection.box) <= kLookSizes;
    if (worth > 0 || has_turned) worth += kLookWeight * std::max(*look, 0.0);
  }
  return for_label * worth;
}

}  // namespace

void Matcher::begin(std::span<Detection> detections) {
  detections_ = detections;
  by_x_.resize(detections.size());
  std::iota(by_x_.begin(), by_x_.end(), 0);
  std::ranges::sort(by_x_, {},
                    [&](int index) { return std::pair(detections[index].box.x, index); });
  widest_ = 0;
  std::uint64_t labels = 0;
  for (const Detection& detection : detections) {
    widest_ = std::max(widest_, detection.box.width);
    labels |= detection.labels;
  }
  if ((labels & (labels - 1)) == 0) return;

  rows_ = by_x_;
  std::ranges::sort(rows_, {},
                    [&](int index) { return std::pair(-detections[index].score, index); });
  for (const int index : rows_) {
    Detection& best = detections[index];
    if (best.duplicates) continue;
    const std::uint64_t own = best.labels;
    for (const int other : around(best.box.x, best.box.width / 2)) {
      Detection& again = detections[other];
      if (again.duplicates || again.score > best.score || (again.labels & own) != 0 ||
          overlap(best.box, again.box) < kDuplicateOverlap) {
        continue;
      }
      again.duplicates = index;
      again.is_taken = true;
      best.labels |= again.labels;
    }
  }
}

std::span<const int> Matcher::around(double x, double reach) const {
  const auto x_of = [this](int index) { return detections_[index].box.x; };
  return {std::ranges::lower_bound(by_x_, x - reach, {}, x_of),
          std::ranges::upper_bound(by_x_, x + reach, {}, x_of)};
}

double Matcher::best_overlap(const ObjectBox& box) const {
  double best = 0;
  for (const int index : around(box.x, box.width / 2))
    best = std::max(best, overlap(box, detections_[index].box));
  return best;
}

double Matcher::gain_of(Shift shift) const {
  double sum = 0;
  std::size_t better = 0;
  std::size_t worse = 0;
  for (std::size_t each = 0; each < witnesses_.size(); ++each) {
    const auto [x, y, width, height] = witnesses_[each];
    const double gain =
        best_overlap({x + shift.across, y + shift.down, width, height}) - unshifted_[each];
    sum += gain;
    better += gain > kShiftGain ? 1 : 0;
    worse += gain < -kShiftGain ? 1 : 0;
  }
  const bool is_agreed = better >= kLeastWitnesses && better >= kMajority * worse;
  return is_agreed ? sum / static_cast<double>(witnesses_.size()) : 0;
}

Matcher::Shift Matcher::find_shift(std::span<const TrackState> tracks) {
  witnesses_.clear();
  for (const TrackState& track : tracks) {
    if (track.number != 0 && track.misses == 1 && track.hits > 1)
      witnesses_.push_back(track.filter.box());
  }
  if (witnesses_.size() < kLeastWitnesses) return {};
  if (witnesses_.size() > kMostWitnesses) {
    std::ranges::nth_element(witnesses_, witnesses_.begin() + kMostWitnesses, std::greater(),
                             &ObjectBox::area);
    witnesses_.resize(kMostWitnesses);
  }
  unshifted_.clear();
  for (const ObjectBox& box : witnesses_) unshifted_.push_back(best_overlap(box));
  Shift best;
  double most = kShiftGain;
  for (const ObjectBox& box : witnesses_) {
    offers_.clear();
    for (const int index : around(box.x, kShiftSizes * box.size())) {
      const ObjectBox& seen = detections_[index].box;
      const double closeness = kShiftSizes - sizes_apart(box, seen);
      if (closeness > 0 && likeness(box, seen) >= kLeapLikeness)
        offers_.push_back({index, closeness});
    }
    keep_best(offers_, kShiftsPerWitness);
    for (const AssignmentSolver::Offer& offer : offers_) {
      const ObjectBox& seen = detections_[offer.column].box;
      const Shift shift{seen.x - box.x, seen.y - box.y};
      const double agreed = gain_of(shift);
      if (agreed > most) best = shift;
      most = std::max(most, agreed);
    }
  }
  return best;
}

std::span<const Matcher::Pair> Matcher::match(std::span<const TrackState> tracks, Round round) {
  std::erase_if(by_x_, [this](int index) { return detections_[index].is_taken; });
  pairs_.clear();
  if (by_x_.empty()) return pairs_;
  rows_.clear();
  solver_.reset(detections_.size());
  for (int place = 0; place < std::ssize(tracks); ++place) {
    if (!takes_part(tracks[place], round)) continue;
    find_offers(tracks[place], round);
    if (offers_.empty()) continue;
    rows_.push_back(place);
    solver_.add_row(offers_);
  }
  for (const int index : by_x_) {
    const int row = solver_.row_of(index);
    if (row != AssignmentSolver::kNone) pairs_.push_back({rows_[row], index});
  }
  return pairs_;
}

void Matcher::find_offers(const TrackState& track, Round round) {
  const ObjectBox expected = track.filter.box();
  double reach = (expected.width + widest_) / 2;
  if (round == Round::near && track.misses == 1)
    reach = std::max(reach, kNearSpreads * track.filter.spread_x());
  if (round == Round::leap) reach = kLeapSizes * expected.size();
  if (!track.appearance.empty()) reach = std::max(reach, kLookSizes * track.last.size());
  if (round == Round::near || !track.appearance.empty())
    reach += std::abs(expected.x - track.last.x);
  offers_.clear();
  for (const int index : around(expected.x, reach)) {
    const Detection& detection = detections_[index];
    if (detection.is_strong == (round == Round::weak)) continue;
    const double worth = worth_of(track, detection, round);
    if (worth > 0) offers_.push_back({index, worth});
  }
  keep_best(offers_, kMaxOffers);
}

}  // namespace penstock
