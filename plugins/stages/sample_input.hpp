#pragma once

#include <span>
#include <string>
#include <vector>

#include "kernels/signal/samples.hpp"
#include "pipeline/api/param.hpp"
#include "plugins/stages/views.hpp"

// What the stages that read samples have in common.

namespace penstock {

/// How a source's samples reach a stage whose input has the shape `input`: as its own interleaved
/// counts, or as an earlier stage's rows. Throws if its lists do not match its channels.
kernels::SampleLayout layout_of(BindContext& context, const Shape& input);

/// Says that the stage gives rows of floats.
void give_floats(BindContext& context, bool complex);

/// Throws unless `hz`, the value of `what`, is at most half the rate from 0.
void check_within_nyquist(const std::string& what, double hz, double rate_hz);

template <class T>
const T* upload_one(BindContext& context, const T& value) {
  return context.upload(std::span(&value, 1));
}

template <class Entry>
kernels::Rows<Entry> rows_of(const Launch& launch) {
  return {table_of<Entry>(launch), launch.max_rows};
}

inline kernels::BlockEntry entry_of(const Work& work, const kernels::SampleLayout* source,
                                    std::byte* output) {
  return {.input = work.inputs[0],
          .output = output,
          .source = source,
          .length = static_cast<int>(work.length),
          .first_row = static_cast<std::uint16_t>(work.first_row),
          .starts_run = work.run > 0,
          .restarts = work.reset || work.after_gap};
}

/// Fewer samples of one value are no sign of anything.
inline constexpr int kLeastHeld = 16;

/// For a channel of a record whose last `held` samples came from one value of the source.
inline void write_stuck(DataWriter& data, bool is_stuck, int held) {
  if (is_stuck) {
    data.add("stuck", true);
  } else if (held >= kLeastHeld) {
    data.add("held", held);
  }
}

/// `gives` says which field it adds, and of which.
Param db_reference_param(const std::string& gives);
/// 0 if there is none.
double db_reference_of(const Setting& params);
/// Silence reads as -300 dB, since rules and JSON pass over what is not finite.
float decibels(double level, double reference);

/// Writes a record's `channels`.
class Channels {
 public:
  explicit Channels(const BindContext& context)
      : count_(context.input.block.channels), names_(context.source.channel_names) {}

  std::size_t size() const { return count_; }

  /// `write_members(channel)` fills in each one's table.
  template <class WriteMembers>
  void write(DataWriter& data, WriteMembers write_members) const {
    data.open_list("channels");
    for (std::size_t channel = 0; channel < count_; ++channel) {
      data.open_table();
      if (!names_.empty()) data.add("name", names_[channel]);
      write_members(channel);
      data.close();
    }
    data.close();
  }

 private:
  std::size_t count_;
  std::vector<std::string> names_;
};

}  // namespace penstock
