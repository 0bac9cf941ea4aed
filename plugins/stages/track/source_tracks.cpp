#include "plugins/stages/track/source_tracks.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

/// A box that is less like its track's estimate has been cut off or has run into another, and the
/// estimate is usually the better. One that is only elsewhere is right: the estimate lags.
constexpr double kAgreeingLikeness = 0.9;
// Time constants of votes. A van stays a van, but a helmet may come off.
constexpr double kLabelMemoryS = 10;
constexpr double kAttributeMemoryS = 1;
constexpr std::size_t kLabelBits = 64;

/// Within a picture of that size, if the size is known.
Box corners_of(const ObjectBox& box, double width, double height) {
  const auto within = [](double edge, double side) {
    return side > 0 ? std::clamp(edge, 0.0, side) : edge;
  };
  return {within(box.x - box.width / 2, width), within(box.y - box.height / 2, height),
          within(box.x + box.width / 2, width), within(box.y + box.height / 2, height)};
}

/// Moves the estimate as little as it takes for one of the two to lie within the other.
ObjectBox nested(ObjectBox estimate, const ObjectBox& seen) {
  const auto near = [](double at, double centre, double room) {
    return std::clamp(at, centre - std::abs(room) / 2, centre + std::abs(room) / 2);
  };
  estimate.x = near(estimate.x, seen.x, estimate.width - seen.width);
  estimate.y = near(estimate.y, seen.y, estimate.height - seen.height);
  return estimate;
}

/// What an earlier `track` has added to a replayed object.
bool is_ours(std::string_view key) {
  return key == "track" || key == "first_box";
}

}  // namespace

SourceTracks::SourceTracks(const Setting& params)
    : start_score_(static_cast<float>(params["start_score"].real())),
      tracker_({.min_hits = params["min_hits"].integer(),
                .max_age_ns = to_ns(params["max_age_s"].real()),
                .max_still_ns = to_ns(params["max_still_s"].real())}) {
  if (params["ground"].is_set()) ground_.emplace(params["ground"]);
}

void SourceTracks::take_over(SourceTracks& old) {
  tracker_.take_over(old.tracker_);
  notes_ = std::move(old.notes_);
  labels_ = std::move(old.labels_);
  if (ground_ == old.ground_) return;
  for (Notes& notes : notes_) notes.speed = {};
}

void SourceTracks::follow(Value record, std::int64_t pts_ns, DataWriter& data) {
  tracker_.fetch();
  fetch_ahead(notes_);
  thread_local Seen seen;
  seen.record = record;
  seen.pts_ns = pts_ns;
  read(seen);
  tracker_.update(std::span(seen.detections).first(seen.objects.size()), pts_ns, seen.is_stale);
  take_notes(seen);
  write(seen, data);
}

void SourceTracks::read(Seen& seen) {
  seen.is_stale = seen.record["stale"].boolean();
  seen.width = seen.record["width"].number();
  seen.height = seen.record["height"].number();
  seen.objects.clear();
  for (const Value each : seen.record["objects"]) {
    if (seen.objects.size() == kMaxTrackedObjects) break;
    const Object& object = seen.objects.emplace_back(read_object(each));
    if (seen.detections.size() < seen.objects.size()) seen.detections.emplace_back();
    Detection& detection = seen.detections[seen.objects.size() - 1];
    // The score of motion says how full its box is, not how sure.
    const float score = object.label == "motion" ? 1 : object.score.value_or(1);
    detection = {.box = centred(object.box),
                 .labels = bit_of(object.label),
                 .score = std::isfinite(score) ? std::clamp(score, 0.0F, 1.0F) : 1,
                 .is_strong = !(score < start_score_),
                 .is_at_edge = seen.width > 0 && (object.box.x1 <= 1 || object.box.y1 <= 1 ||
                                                  object.box.x2 >= seen.width - 1 ||
                                                  object.box.y2 >= seen.height - 1),
                 .embedding = std::move(detection.embedding)};
    object.embedding.read_floats(detection.embedding);
    scale_to_unit(detection.embedding);
  }
}

/// Past that many labels, some share a bit, which only makes the tracker stricter or laxer with
/// them.
std::uint64_t SourceTracks::bit_of(std::string_view label) {
  auto index = static_cast<std::size_t>(std::ranges::find(labels_, label) - labels_.begin());
  if (index == kLabelBits) index = std::hash<std::string_view>()(label) % kLabelBits;
  if (index == labels_.size()) labels_.emplace_back(label);
  return std::uint64_t{1} << index;
}

void SourceTracks::take_notes(const Seen& seen) {
  notes_.resize(std::max(notes_.size(), tracker_.notes_needed()));
  for (std::size_t index = 0; index < seen.objects.size(); ++index) {
    const Detection& detection = seen.detections[index];
    if (detection.place == Detection::kNoPlace) continue;
    const Object& object = seen.objects[index];
    const TrackState& track = tracker_.tracks()[detection.place];
    Notes& notes = notes_[track.notes];
    if (track.is_new) notes = {.voted_ns = seen.pts_ns};
    // A box that the picture's edge cuts off does not move as its object does.
    const Box& box = object.box;
    const bool is_whole = box.x1 > 1 && box.x2 < seen.width - 1 && box.y2 < seen.height - 1;
    if (const auto place = place_of(seen, box); place && is_whole)
      notes.speed.add(to_seconds(seen.pts_ns), *place);
    if (seen.is_stale && !track.is_new) continue;

    // However slow the source, one item does not outvote all before it.
    const double since_s = to_seconds(seen.pts_ns - std::exchange(notes.voted_ns, seen.pts_ns));
    const auto kept_share = [&](double memory_s) { return std::max(1 - since_s / memory_s, 0.75); };
    notes.label.open_round(kept_share(kLabelMemoryS));
    notes.label.vote(object.label, detection.score);
    if (object.attributes.type() == ValueType::table)
      notes.attributes.vote(object.attributes, kept_share(kAttributeMemoryS));
  }
  for (std::size_t index = 0; index < seen.objects.size() && !seen.is_stale; ++index) {
    const Detection& again = seen.detections[index];
    const int place =
        again.duplicates ? seen.detections[*again.duplicates].place : Detection::kNoPlace;
    if (place == Detection::kNoPlace) continue;
    notes_[tracker_.tracks()[place].notes].label.vote(seen.objects[index].label, again.score);
  }
}

std::optional<GroundPoint> SourceTracks::place_of(const Seen& seen, const Box& box) const {
  if (!ground_ || !(seen.width > 0 && seen.height > 0)) return std::nullopt;
  return ground_->metres_of({(box.x1 + box.x2) / 2 / seen.width, box.y2 / seen.height});
}

void SourceTracks::write(const Seen& seen, DataWriter& data) {
  std::size_t omitted =
      seen.record["omitted"].integer() + seen.record["objects"].size() - seen.objects.size();
  for (const Value member : seen.record) {
    const std::string_view key = member.key();
    if (key != "objects") {
      if (key != "omitted" && key != "hidden") data.add(key, member);
      continue;
    }
    data.open_list(key);
    for (std::size_t index = 0; index < seen.objects.size(); ++index) {
      const Detection& detection = seen.detections[index];
      if (detection.is_strong && !detection.is_taken) ++omitted;  // There was no room for a track.
      if (detection.place != Detection::kNoPlace) write_object(seen, index, data);
    }
    data.close();
  }
  if (omitted > 0) data.add("omitted", omitted);

  const auto is_hidden = [](const TrackState& track) {
    return track.number != 0 && track.is_standing && track.misses > 0;
  };
  if (std::ranges::none_of(tracker_.tracks(), is_hidden)) return;
  data.open_list("hidden");
  for (const TrackState& track : tracker_.tracks()) {
    if (is_hidden(track)) data.push(track.number);
  }
  data.close();
}

void SourceTracks::write_object(const Seen& seen, std::size_t index, DataWriter& data) {
  const Object& object = seen.objects[index];
  const Detection& detection = seen.detections[index];
  const TrackState& track = tracker_.tracks()[detection.place];
  if (track.number == 0) return;
  Notes& notes = notes_[track.notes];
  const bool strays = likeness(detection.box, track.filter.box()) < kAgreeingLikeness;
  const Box box =
      strays ? corners_of(nested(track.filter.box(), detection.box), seen.width, seen.height)
             : object.box;
  data.open_table();
  for (const Value member : object.data) {
    const std::string_view key = member.key();
    if (key == "box" && strays) {
      write_box(key, box, data);
    } else if (key == "label" && member.type() == ValueType::text) {
      data.add(key, notes.label.winner()->label);
    } else if (key != "attributes" && !is_ours(key) &&
               !(ground_ && (key == "position_m" || key == "speed_m_s"))) {
      data.add(key, member);
    }
  }
  notes.attributes.write(object.attributes, data);
  data.add("track", track.number);
  if (track.is_newly_confirmed && track.hits > 1)
    write_box("first_box", corners_of(track.first, 0, 0), data);
  if (const auto place = place_of(seen, box)) {
    data.open_list("position_m");
    for (const double metres : *place) data.push(std::round(metres * 1000) / 1000);
    data.close();
    std::optional<double> speed = notes.speed.metres_per_s(to_seconds(seen.pts_ns));
    if (!speed && track.is_standing) speed = 0;
    if (speed) data.add("speed_m_s", static_cast<float>(*speed));
  }
  data.close();
}

}  // namespace penstock
