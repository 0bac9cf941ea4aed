#include "plugins/stages/count/counter.hpp"

#include <stdexcept>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// A track that stays outside a zone by this share of its margin for this long has left it too. One
/// that is nearer than that only leans out.
constexpr double kLeanShare = 1.0 / 3;
constexpr std::int64_t kSettleNs = kNsPerSecond;
/// The time constants of a box's usual size. A box that shrinks has more often lost a part than one
/// that grows has gained one.
constexpr double kGrowingS = 0.25;
constexpr double kShrinkingS = 3;
/// In pixels: so near to a line or an edge is on it, whatever the rounding.
constexpr double kTouching = 1e-6;

bool counts(const std::vector<std::string>& classes, const std::string& label) {
  return classes.empty() || std::ranges::count(classes, label) > 0;
}

Spot size_of(Value record) {
  return {record["width"].number(), record["height"].number()};
}

}  // namespace

EventCounter::EventCounter(const Figures& figures, const Options& options) : options_(options) {
  for (const auto& [name, from, to, classes, to_left, to_right] : figures.lines) {
    lines_.push_back({name,
                      {spot_of(from), spot_of(to)},
                      classes,
                      to_left.empty() ? "to_left" : to_left,
                      to_right.empty() ? "to_right" : to_right});
  }
  for (const auto& [name, polygon, min_dwell_s, classes] : figures.zones) {
    Zone& zone = zones_.emplace_back(
        Zone{.name = name, .classes = classes, .min_dwell_ns = to_ns(min_dwell_s)});
    for (const Figures::Point& corner : polygon) zone.corners.push_back(spot_of(corner));
  }
}

void EventCounter::take_over(EventCounter& old) {
  listed_ = old.listed_;
  tracks_ = old.tracks_;
  free_places_ = old.free_places_;
  size_ = old.size_;
  now_ns_ = old.now_ns_;
  pace_ = old.pace_;
  for (Track& track : tracks_) track.at = anchor_of(track.box);

  passages_.resize(tracks_.size() * lines_.size());
  for (std::size_t line = 0; line < lines_.size(); ++line) {
    const auto before = std::ranges::find(old.lines_, lines_[line].name, &Line::name);
    for (const Listed listed : listed_) {
      const Track& track = tracks_[listed.place];
      const Stretch& now = lines_[line].fractions;
      if (before == old.lines_.end()) {
        passage_of(track, line) = passage_after_move(track, now, now, {});
        continue;
      }
      const Track& earlier = old.tracks_[listed.place];
      const Passage& passage = old.passage_of(earlier, before - old.lines_.begin());
      const bool has_moved = before->fractions != now || earlier.at != track.at;
      passage_of(track, line) =
          has_moved ? passage_after_move(track, now, before->fractions, passage) : passage;
    }
  }

  for (const Zone& before : old.zones_) {
    const bool is_over = before.is_removed && old.has_updated_;
    if (is_over || std::ranges::count(zones_, before.name, &Zone::name) > 0) continue;
    zones_.push_back({.name = before.name, .is_removed = true});
  }
  visits_.resize(tracks_.size() * zones_.size());
  for (std::size_t zone = 0; zone < zones_.size(); ++zone) {
    const auto before = std::ranges::find(old.zones_, zones_[zone].name, &Zone::name);
    if (before == old.zones_.end()) continue;
    zones_[zone].occupancy = before->occupancy;
    for (const Listed listed : listed_) {
      visit_of(tracks_[listed.place], zone) =
          old.visit_of(old.tracks_[listed.place], before - old.zones_.begin());
    }
  }
}

/// A track starts anew on the side where it now is. But one that is on the line has been counted,
/// or is about to be, and a nudge must neither repeat that nor lose it. So it goes on as if it
/// dithered.
EventCounter::Passage EventCounter::passage_after_move(const Track& track, const Stretch& fractions,
                                                       const Stretch& before,
                                                       const Passage& passage) const {
  const Stretch stretch = fractions.in(size_);
  const double offset = stretch.offset_of(track.at);
  const double margin = options_.margin * track.box.shorter_side();
  const int side = std::abs(offset) <= kTouching ? 0 : offset > 0 ? 1 : -1;
  const bool is_on_line = passage.side != 0 &&
                          stretch.squared_distance_to(track.at) <= margin * margin &&
                          (fractions.to - fractions.from).dot(before.to - before.from) > 0;
  if (!is_on_line)
    return {.side = side, .counted_side = side, .is_clear = std::abs(offset) > margin};
  if (side == 0 || side == passage.side) return passage;
  return {.side = side, .counted_side = passage.counted_side, .went_through = true};
}

void EventCounter::fetch() const {
  fetch_ahead(listed_);
  fetch_ahead(tracks_);
  fetch_ahead(lines_);
  fetch_ahead(passages_);
}

void EventCounter::check(Value record) {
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
    if (!read_object(object).track) {
      throw std::runtime_error("an object has no track number; put a track stage before count");
    }
  }
}

template <class Test>
void EventCounter::end_where(Test has_ended, std::string_view reason, Emitter& emit) {
  std::size_t kept = 0;
  for (const Listed listed : listed_) {
    Track& track = tracks_[listed.place];
    if (!has_ended(track)) {
      listed_[kept++] = listed;
      continue;
    }
    for (std::size_t zone = 0; zone < zones_.size(); ++zone) leave(track, zone, reason, emit);
    free_places_.push_back(listed.place);
  }
  listed_.resize(kept);
  if (kept > 0) return;
  free_places_.clear();
  tracks_.clear();
}

void EventCounter::update(Value record, std::int64_t pts_ns, Emitter& emit) {
  now_ns_ = pts_ns;
  pace_.note(pts_ns);
  has_updated_ = true;
  empty_removed_zones(emit);
  if (record && options_.trusts_tracker) note_awaited(record);
  end_where(
      [this](const Track& track) {
        return now_ns_ - track.seen_ns > pace_.stretched(options_.max_age_ns) &&
               !(track.is_awaited && options_.trusts_tracker);
      },
      "lost", emit);
  const Value objects = record["objects"];
  if (objects.size() == 0) return;
  // Places in pictures of different sizes cannot be compared.
  if (std::exchange(size_, size_of(record)) != size_of(record)) end_all("restarted", emit);
  for (const Value object : objects) follow(read_object(object), emit);
  if (listed_.size() <= kMaxTracks) return;
  end_where([this](const Track& track) { return track.seen_ns < now_ns_; }, "lost", emit);
}

void EventCounter::note_awaited(Value record) {
  for (Track& track : tracks_) track.is_awaited = false;
  const auto await = [this](Value number) {
    if (Track* track = find(number.integer())) track->is_awaited = true;
  };
  std::ranges::for_each(record["hidden"], await);
  for (const Value object : record["objects"]) await(object["track"]);
}

void EventCounter::empty_removed_zones(Emitter& emit) {
  for (std::size_t zone = 0; zone < zones_.size(); ++zone) {
    if (!zones_[zone].is_removed || zones_[zone].occupancy == 0) continue;
    for (const Listed listed : listed_) leave(tracks_[listed.place], zone, "removed", emit);
  }
}

void EventCounter::restate(Emitter& emit) const {
  for (const Zone& zone : zones_) {
    DataWriter& data = emit.record();
    data.add("zone", zone.name);
    data.add("occupancy", zone.occupancy);
    if (!zone.is_removed) continue;
    data.add("event", "leave");
    data.add("reason", "removed");
  }
}

void EventCounter::end_all(std::string_view reason, Emitter& emit) {
  empty_removed_zones(emit);
  end_where([](const Track&) { return true; }, reason, emit);
}

EventCounter::Track* EventCounter::find(std::int64_t number) {
  const auto found = std::ranges::lower_bound(listed_, number, {}, &Listed::number);
  return found != listed_.end() && found->number == number ? &tracks_[found->place] : nullptr;
}

EventCounter::Track& EventCounter::track_of(std::int64_t number) {
  const auto next = std::ranges::lower_bound(listed_, number, {}, &Listed::number);
  if (next != listed_.end() && next->number == number) return tracks_[next->place];
  if (free_places_.empty()) {
    free_places_.push_back(tracks_.size());
    tracks_.emplace_back();
    passages_.resize(tracks_.size() * lines_.size());
    visits_.resize(tracks_.size() * zones_.size());
  }
  listed_.insert(next, {number, free_places_.back()});
  Track& track = tracks_[free_places_.back()] = {.number = number};
  free_places_.pop_back();
  for (std::size_t line = 0; line < lines_.size(); ++line) passage_of(track, line) = {};
  return track;
}

/// A box may reach out of the picture, where no zone can.
Spot EventCounter::anchor_of(const ObjectBox& box) const {
  const double y = options_.anchors_at_bottom ? box.y + box.height / 2 : box.y;
  return {std::clamp(box.x, 0.0, size_.x), std::clamp(y, 0.0, size_.y)};
}

void EventCounter::follow(const Object& object, Emitter& emit) {
  Track& track = track_of(object.track.value_or(0));
  track.is_awaited = false;
  track.sighting.note(object);
  if (track.label_lead == 0) track.label = object.label;
  track.label_lead += track.label == object.label ? 1 : -1;

  const ObjectBox box = centred(object.box);
  if (track.usual_size == Spot()) {
    track.usual_size = {box.width, box.height};
    // It may have crossed a line before the tracker was sure of it.
    if (const std::optional<Box> first = read_box(object.data["first_box"])) {
      track.at = anchor_of(centred(*first));
      const Margin margin{.usual = options_.margin * box.shorter_side()};
      for (std::size_t line = 0; line < lines_.size(); ++line)
        pass(track, line, track.at, margin, emit);
    }
  }
  move(track, box, to_seconds(now_ns_ - std::exchange(track.seen_ns, now_ns_)), emit);
}

void EventCounter::move(Track& track, const ObjectBox& box, double seconds, Emitter& emit) {
  // A box that lacks its legs has another centre, though nobody has moved.
  const Spot change = Spot{box.width, box.height} - track.usual_size;
  const Margin margin{
      .usual = options_.margin * box.shorter_side(),
      .doubt = {std::abs(change.x) / 2, std::abs(change.y) / (options_.anchors_at_bottom ? 1 : 2)}};
  const auto learnt = [&](double step) {
    return step * std::clamp(seconds / (step > 0 ? kGrowingS : kShrinkingS), 0.0, 0.5);
  };
  track.usual_size = {track.usual_size.x + learnt(change.x), track.usual_size.y + learnt(change.y)};
  track.box = box;
  const Spot anchor = anchor_of(box);
  for (std::size_t line = 0; line < lines_.size(); ++line) pass(track, line, anchor, margin, emit);
  track.at = anchor;
  for (std::size_t zone = 0; zone < zones_.size(); ++zone) visit(track, zone, margin, emit);
}

/// A track that comes from beyond the margin counts as soon as it is across. From then on it is
/// dithering, and counts only if it gets beyond the margin on the side that it came from.
void EventCounter::pass(Track& track, std::size_t line, Spot to, Margin margin, Emitter& emit) {
  const Stretch stretch = lines_[line].fractions.in(size_);
  const double offset = stretch.offset_of(to);
  if (std::abs(offset) <= kTouching) return;

  Passage& passage = passage_of(track, line);
  const int side = offset > 0 ? 1 : -1;
  if (passage.side == 0) passage.side = passage.counted_side = side;
  if (std::exchange(passage.side, side) != side) {
    passage.went_through = stretch.is_met_by(track.at, to);
  }
  const Spot along = stretch.to - stretch.from;
  const double doubt =
      Spot{std::abs(along.y), std::abs(along.x)}.dot(margin.doubt) / std::sqrt(along.dot(along));
  const bool is_beyond = std::abs(offset) > margin.usual + doubt;
  passage.is_clear |= is_beyond;
  if (side == passage.counted_side || !passage.is_clear) return;

  passage.counted_side = side;
  passage.is_clear = is_beyond;
  if (!passage.went_through || !counts(lines_[line].classes, track.label)) return;
  DataWriter& data = emit.record();
  data.add("event", "cross");
  data.add("line", lines_[line].name);
  data.add("direction", side > 0 ? lines_[line].to_right : lines_[line].to_left);
  data.add("track", track.number);
  data.add("label", track.label);
  track.sighting.write(data);
}

void EventCounter::visit(Track& track, std::size_t zone, Margin margin, Emitter& emit) {
  if (zones_[zone].is_removed) return;
  std::optional<Visit>& stay = visit_of(track, zone);
  // The zone's classes have been edited.
  if (stay && stay->has_entered && !counts(zones_[zone].classes, stay->label))
    leave(track, zone, "left", emit);
  const double distance = distance_outside(zones_[zone].corners, size_, track.at);
  if (distance > kTouching) {
    if (!stay) return;
    if (!stay->outside_since_ns || distance <= kLeanShare * margin.usual)
      stay->outside_since_ns = now_ns_;
    if (distance > margin.usual + std::hypot(margin.doubt.x, margin.doubt.y) ||
        now_ns_ - *stay->outside_since_ns >= kSettleNs) {
      leave(track, zone, "left", emit);
    }
    return;
  }
  if (!stay) stay = Visit{.first_ns = now_ns_};
  stay->last_ns = now_ns_;
  stay->outside_since_ns.reset();
  if (stay->has_entered || now_ns_ - stay->first_ns < zones_[zone].min_dwell_ns ||
      !counts(zones_[zone].classes, track.label))
    return;
  stay->has_entered = true;
  stay->label = track.label;
  ++zones_[zone].occupancy;
  report("enter", track, zone, emit);
}

void EventCounter::leave(Track& track, std::size_t zone, std::string_view reason, Emitter& emit) {
  std::optional<Visit>& stay = visit_of(track, zone);
  if (stay && stay->has_entered) {
    --zones_[zone].occupancy;
    report("leave", track, zone, emit).add("reason", reason);
  }
  stay.reset();
}

DataWriter& EventCounter::report(std::string_view event, const Track& track, std::size_t zone,
                                 Emitter& emit) {
  const Visit& stay = *visit_of(track, zone);
  DataWriter& data = emit.record();
  data.add("event", event);
  data.add("zone", zones_[zone].name);
  data.add("track", track.number);
  data.add("label", stay.label);
  track.sighting.write(data);
  data.add("dwell_s", to_seconds(stay.last_ns - stay.first_ns));
  data.add("occupancy", zones_[zone].occupancy);
  return data;
}

}  // namespace penstock
