#pragma once

#include <limits>
#include <numbers>

#include "kernels/signal/filter.hpp"
#include "kernels/signal/marks.hpp"
#include "kernels/signal/row.hpp"

// A filter's front. Each sample depends on the one before, so one team takes a channel through all
// of its source's items in the job, a chunk at a time. Within a chunk the work is shared: each
// strand is run from rest, a short scan finds the state that it truly starts in, and it is run
// again.

namespace penstock::kernels {

/// The first index is 0 for real parts and 1 for imaginary ones.
struct FrontRoom {
  static constexpr int kStrands = 64;
  static constexpr int kChunk = kStrands * kStrand;

  /// A spare place after each strand keeps the threads in different banks.
  PENSTOCK_TWIN double& value(int side, int at) { return values[side][at + at / kStrand]; }
  PENSTOCK_TWIN Sample sample(int at) { return {value(0, at), value(1, at)}; }
  PENSTOCK_TWIN void put(int at, Sample sample) {
    value(0, at) = sample.re;
    value(1, at) = sample.im;
  }

  double values[2][kChunk + kStrands];
  SectionState starts[2][kStrands];
  bool changed[kChunk];
  bool spoilt[kChunk];
};

/// Works on a chunk of one channel. The whole team calls each member, and ends it in step.
class FrontChunk {
 public:
  PENSTOCK_TWIN FrontChunk(const FilterFront& front, FrontState& state, std::int64_t position,
                           int count)
      : front_(front),
        state_(state),
        room_(team::shared<FrontRoom>()),
        position_(position),
        count_(count),
        sides_(front.turn != 0 || is_complex(front.encoding) ? 2 : 1) {}

  PENSTOCK_TWIN void read(const BlockEntry& item, int channel, int from) {
    int spoilt = 0;
    read_item(item, channel, 0, from + team::rank(), from + count_, [&](int at, Sample sample) {
      room_.put(at - from, sample);
      room_.spoilt[at - from] = !is_finite(sample);
      spoilt |= is_finite(sample) ? 0 : 1;
    });
    spoilt = team::max(spoilt);
    if (team::rank() == 0) {
      if (position_ == 0) state_.last = first_finite();
      for (int at = 0; spoilt != 0 && at < count_; ++at) {
        if (room_.spoilt[at]) room_.put(at, before(at));
      }
    }
    team::sync();
    for (int at = team::rank(); at < count_; at += team::kSize) {
      room_.changed[at] = changes(front_.is_marked, room_.sample(at), before(at));
    }
    team::sync();
    if (team::rank() == 0) state_.last = room_.sample(count_ - 1);
    team::sync();
  }

  PENSTOCK_TWIN void tune() {
    // Half of a real signal is at negative frequencies, which are not wanted.
    const double gain = is_complex(front_.encoding) ? 1 : 2;
    for (int at = team::rank(); at < count_; at += team::kSize) {
      const std::uint64_t turned = front_.turn * static_cast<std::uint64_t>(position_ + at);
      const double angle = static_cast<double>(turned) * (0x1p-63 * std::numbers::pi);
      const double cosine = gain * std::cos(angle);
      const double sine = gain * std::sin(angle);
      const Sample old = room_.sample(at);
      room_.put(at, {old.re * cosine - old.im * sine, old.re * sine + old.im * cosine});
    }
    team::sync();
  }

  PENSTOCK_TWIN void run_section(int index) {
    const Section section = front_.sections[index];
    SectionState* states = state_.sections[index];
    if (position_ > 0 && position_ >= section.glides_until) return run_in_strands(section, states);
    for (int side = team::rank(); side < sides_; side += team::kSize) {
      // As if the first sample had always been there.
      SectionState state = position_ == 0 ? SectionState{0, room_.value(side, 0)} : states[side];
      for (int at = 0; at < count_; ++at) {
        double& value = room_.value(side, at);
        value = SectionStep(section, corner_at(section, position_ + at))(state, value);
      }
      states[side] = state;
    }
    team::sync();
  }

  /// `row` is that of the whole item.
  PENSTOCK_TWIN void write(float* row, int from, double scale) {
    for (int at = team::rank(); at < count_; at += team::kSize) {
      float* output = row + std::ptrdiff_t{from + at} * sides_;
      const double re =
          room_.spoilt[at] ? std::numeric_limits<double>::quiet_NaN() : room_.value(0, at);
      output[0] = marked(re * scale, room_.changed[at]);
      if (sides_ == 2) output[1] = static_cast<float>(room_.value(1, at) * scale);
    }
    team::sync();
  }

 private:
  PENSTOCK_TWIN Sample before(int at) const { return at > 0 ? room_.sample(at - 1) : state_.last; }

  PENSTOCK_TWIN Sample first_finite() const {
    for (int at = 0; at < count_; ++at) {
      if (!room_.spoilt[at]) return room_.sample(at);
    }
    return {};
  }

  PENSTOCK_TWIN void run_in_strands(const Section& section, SectionState* states) {
    const SectionStep step(section, section.corner);
    const int strands = divide_up(count_, kStrand);
    // Only the last may be short, and no other waits for its end.
    for (int task = team::rank(); task < sides_ * (strands - 1); task += team::kSize) {
      const int side = task / (strands - 1);
      const int strand = task % (strands - 1);
      const double* values = &room_.value(side, strand * kStrand);
      SectionState state{};
      for (int i = 0; i < kStrand; ++i) step(state, values[i]);
      room_.starts[side][strand + 1] = state;
    }
    team::sync();
    for (int side = team::rank(); side < sides_; side += team::kSize) {
      SectionState state = room_.starts[side][0] = states[side];
      for (int strand = 1; strand < strands; ++strand) {
        SectionState& start = room_.starts[side][strand];
        start.band += state.band * section.leap[0].band + state.low * section.leap[1].band;
        start.low += state.band * section.leap[0].low + state.low * section.leap[1].low;
        state = start;
      }
    }
    team::sync();
    for (int task = team::rank(); task < sides_ * strands; task += team::kSize) {
      const int side = task / strands;
      const int strand = task % strands;
      double* values = &room_.value(side, strand * kStrand);
      const int length = std::min(count_ - strand * kStrand, int{kStrand});
      SectionState state = room_.starts[side][strand];
      for (int i = 0; i < length; ++i) values[i] = step(state, values[i]);
      if (strand + 1 == strands) states[side] = state;
    }
    team::sync();
  }

  const FilterFront& front_;
  FrontState& state_;
  FrontRoom& room_;
  std::int64_t position_;
  int count_;
  int sides_;
};

PENSTOCK_TWIN void run_front(const FilterArgs& args, const Row<FilterEntry>& row, int /*part*/) {
  const auto& source = *static_cast<const FilterSource*>(row.entry->source);
  if (source.front == nullptr || !row.entry->starts_run) return;
  const FilterFront& front = *source.front;
  const History history = filter_history();
  auto& state = *reinterpret_cast<FrontState*>(row.ring(history) + history.capacity);
  const FilterEntry* end = args.rows.table.entries + *args.rows.table.count;
  for (const FilterEntry* entry = row.entry;
       entry == row.entry || (entry != end && !entry->starts_run); ++entry) {
    const BlockEntry item{.input = entry->front_input, .source = &front};
    auto* output = reinterpret_cast<float*>(entry->front_output +
                                            std::ptrdiff_t{row.channel} * source.channel_bytes);
    for (int from = 0; from < entry->length; from += FrontRoom::kChunk) {
      FrontChunk chunk(front, state, entry->position + from,
                       std::min(entry->length - from, int{FrontRoom::kChunk}));
      chunk.read(item, row.channel, from);
      if (front.turn != 0) chunk.tune();
      for (int index = 0; index < front.section_count; ++index) chunk.run_section(index);
      chunk.write(output, from, front.scales[row.channel]);
    }
  }
}

}  // namespace penstock::kernels
