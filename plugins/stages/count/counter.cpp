#include "plugins/stages/count/counter.hpp"

#include <stdexcept>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/stages/track/objects.hpp"

namespace penstock {
namespace {

/// A track that stays just outside a zone for this long has left it too.
constexpr std::int64_t kSettleNs = kNsPerSecond;
/// In pixels: so near to a line or an edge is on it, whatever the rounding.
constexpr double kTouching = 1e-6;

Spot size_of(Value record) {
  return {record["width"].number(), record["height"].number()};
}

}  // namespace

Counter::Counter(const Setting& params, std::int64_t max_age_ns)
    : anchors_at_bottom_(params["anchor"].text() == "bottom"),
      margin_(params["margin"].real()),
      max_age_ns_(max_age_ns) {
  for (const Setting& line : params["lines"].list()) {
    lines_.push_back({line["name"].text(), {spot_of(line["from"]), spot_of(line["to"])}});
  }
  for (const Setting& given : params["zones"].list()) {
    Zone& zone = zones_.emplace_back();
    zone.name = given["name"].text();
    zone.min_dwell_ns = to_ns(given["min_dwell_s"].real());
    for (const Setting& corner : given["polygon"].list()) zone.corners.push_back(spot_of(corner));
  }
}

void Counter::check(Value record) {
  const Value objects = record["objects"];
  if (objects.size() == 0) return;
  if (const Spot size = size_of(record); !(size.x > 0 && size.y > 0)) {
    throw std::runtime_error("a record with objects needs the picture's width and height");
  }
  if (objects.size() > kMaxTrackedObjects) {
    throw std::runtime_error(
        concat("a record has ", objects.size(), " objects, and the limit is ", kMaxTrackedObjects));
  }
  for (const Value object : objects) {
    box_of(object);
    if (object["track"].type() != ValueType::integer) {
      throw std::runtime_error("an object has no track number; put a track stage before count");
    }
  }
}

void Counter::update(Value record, std::int64_t pts_ns, Emitter& emit) {
  now_ns_ = pts_ns;
  end_unseen_since(now_ns_ - max_age_ns_, "lost", emit);
  const Value objects = record["objects"];
  if (objects.size() == 0) return;
  // Places in pictures of different sizes cannot be compared.
  if (std::exchange(size_, size_of(record)) != size_of(record)) end_all("restarted", emit);
  for (const Value object : objects) follow(object, emit);
  if (tracks_.size() > kMaxTracks) end_unseen_since(now_ns_, "lost", emit);
}

void Counter::end_all(std::string_view reason, Emitter& emit) {
  end_unseen_since(now_ns_ + 1, reason, emit);
}

void Counter::end_unseen_since(std::int64_t pts_ns, std::string_view reason, Emitter& emit) {
  for (auto entry = tracks_.begin(); entry != tracks_.end();) {
    if (entry->second.seen_ns >= pts_ns) {
      ++entry;
      continue;
    }
    for (std::size_t zone = 0; zone < zones_.size(); ++zone) {
      leave(entry->second, zone, reason, emit);
    }
    entry = tracks_.erase(entry);
  }
}

void Counter::follow(Value object, Emitter& emit) {
  const std::int64_t number = object["track"].integer();
  Track& track = tracks_[number];
  track.number = number;
  track.seen_ns = now_ns_;
  track.passages.resize(lines_.size());
  track.visits.resize(zones_.size());

  const std::string_view label = object["label"].text();
  if (track.label_lead == 0) track.label = label;
  track.label_lead += track.label == label ? 1 : -1;

  // A box may reach out of the picture, where no zone can.
  const ObjectBox box = box_of(object);
  const Spot anchor{std::clamp(box.x, 0.0, size_.x),
                    std::clamp(anchors_at_bottom_ ? box.y + box.height / 2 : box.y, 0.0, size_.y)};
  const double margin = margin_ * box.shorter_side();
  for (std::size_t line = 0; line < lines_.size(); ++line) pass(track, line, anchor, margin, emit);
  track.at = anchor;
  for (std::size_t zone = 0; zone < zones_.size(); ++zone) visit(track, zone, margin, emit);
}

/// A track that comes from beyond the margin counts as soon as it is across. From then on it is
/// dithering, and counts only if it gets beyond the margin on the side that it came from.
void Counter::pass(Track& track, std::size_t line, Spot to, double margin, Emitter& emit) const {
  const Stretch& fractions = lines_[line].fractions;
  const Stretch stretch{fractions.from.in(size_), fractions.to.in(size_)};
  const double offset = stretch.offset_of(to);
  if (std::abs(offset) <= kTouching) return;

  Passage& passage = track.passages[line];
  const int side = offset > 0 ? 1 : -1;
  if (passage.side == 0) passage.side = passage.counted_side = side;
  if (std::exchange(passage.side, side) != side) {
    passage.went_through = stretch.is_met_by(track.at, to);
  }
  const bool is_beyond = std::abs(offset) > margin;
  passage.is_clear |= is_beyond;
  if (side == passage.counted_side || !passage.is_clear) return;

  passage.counted_side = side;
  passage.is_clear = is_beyond;
  if (!passage.went_through) return;
  DataWriter& data = emit.record();
  data.add("event", "cross");
  data.add("line", lines_[line].name);
  data.add("direction", side > 0 ? "to_right" : "to_left");
  data.add("track", track.number);
  data.add("label", track.label);
}

void Counter::visit(Track& track, std::size_t zone, double margin, Emitter& emit) {
  std::optional<Visit>& stay = track.visits[zone];
  const double distance = distance_outside(zones_[zone].corners, size_, track.at);
  if (distance > kTouching) {
    if (!stay) return;
    if (!stay->outside_since_ns) stay->outside_since_ns = now_ns_;
    if (distance > margin || now_ns_ - *stay->outside_since_ns >= kSettleNs) {
      leave(track, zone, "left", emit);
    }
    return;
  }
  if (!stay) stay = Visit{.first_ns = now_ns_};
  stay->last_ns = now_ns_;
  stay->outside_since_ns.reset();
  if (stay->has_entered || now_ns_ - stay->first_ns < zones_[zone].min_dwell_ns) return;
  stay->has_entered = true;
  stay->label = track.label;
  ++zones_[zone].occupancy;
  report("enter", track, zone, emit);
}

void Counter::leave(Track& track, std::size_t zone, std::string_view reason, Emitter& emit) {
  std::optional<Visit>& stay = track.visits[zone];
  if (stay && stay->has_entered) {
    --zones_[zone].occupancy;
    report("leave", track, zone, emit).add("reason", reason);
  }
  stay.reset();
}

DataWriter& Counter::report(std::string_view event, const Track& track, std::size_t zone,
                            Emitter& emit) const {
  const Visit& stay = *track.visits[zone];
  DataWriter& data = emit.record();
  data.add("event", event);
  data.add("zone", zones_[zone].name);
  data.add("track", track.number);
  data.add("label", stay.label);
  data.add("dwell_s", to_seconds(stay.last_ns - stay.first_ns));
  data.add("occupancy", zones_[zone].occupancy);
  return data;
}

}  // namespace penstock
