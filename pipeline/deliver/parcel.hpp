#pragma once

#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/api/stage.hpp"
#include "pipeline/plan/stage_graph.hpp"

namespace penstock {

class SourcePort;

/// Stands for `health` among the indexes of stages.
inline constexpr int kHealth = -1;

/// Where a file's health record stands among those with the same `seq`. Each state has its own
/// place, so that a failure in one reading does not hide `up` or `ended` in the next.
enum class HealthPlace : std::uint8_t {
  first,
  up,
  ended,
  apart,  ///< Another reading would not give it, so it gets no `series`.
};

/// What some of a source's stages are told at an outage or an end.
struct Closing {
  /// Calls `interrupt` and then `finish`, as far as they apply.
  void apply(const StageGraph::Node& node, SourceLocal* local, Emitter& emitter) const;

  std::uint64_t stages = ~std::uint64_t{0};
  std::optional<SourceState> interrupts;
  bool finishes_device = false;
  bool finishes_host = false;
};

/// A stretch of one source's life on its way from the device to the sinks, with its records. The
/// delivery thread fills in the device stages' and the health records, a thread of the pool adds
/// the host stages', and the delivery thread routes them all. So no job waits for a host stage.
/// Parcels are used again, and keep their memory.
class Parcel {
 public:
  struct Step {
    enum class Kind : std::uint8_t {
      item,
      lost_item,  ///< Its job failed, so it has no records.
      closing,
      health,
      last,  ///< The source retires.
    };

    bool asks_to_restate() const { return after_restart || after_change; }

    Kind kind = Kind::item;
    Item item;                          ///< Of the other kinds, only where their records stand.
    std::optional<FrameFormat> format;  ///< Set while the item has its frame.
    bool after_restart = false;
    bool after_change = false;
    bool after_gap = false;
    std::optional<BlockFormat> block_format;
    std::uint64_t failed_stages = 0;
    Closing closing;
    HealthPlace place = HealthPlace::first;
    bool is_whole = false;  ///< Of the last: a file has been read to its end.
  };

  struct Error {
    int stage = 0;
    std::string cause;
  };

  using Records = std::ranges::subrange<Value::Iterator>;

  explicit Parcel(const StageGraph& graph);

  /// Returns the step's index.
  std::size_t add(Step&& step) {
    steps.push_back(std::move(step));
    for (std::size_t writer = 0; writer < width_; ++writer) ranges_.emplace_back();
    return steps.size() - 1;
  }
  void clear();

  /// Has `make` write the records of a stage for a step, and returns them. If it throws, there are
  /// none, and the stage has failed for that step.
  template <class Make>
  Records make_records(std::size_t step, int stage, Make make) {
    DataWriter& data = writers_[stage + 1];
    const std::size_t begin = data.size();
    try {
      Emitter emitter(data);
      make(emitter);
      data.close_all();
      for (const std::string& cause : emitter.errors()) errors.push_back({stage, cause});
    } catch (const std::exception& error) {
      data.truncate(begin);
      fail(step, stage, error.what());
    }
    range_of(step, stage) = {begin, data.size()};
    return records(step, stage);
  }
  /// They are valid until that stage's next `make_records`.
  Records records(std::size_t step, int stage) const {
    const auto [begin, end] = ranges_[step * width_ + (stage + 1)];
    return {writers_[stage + 1].at(begin), writers_[stage + 1].at(end)};
  }
  /// Brings a step and its records from the core that made them. There need be no such step.
  void fetch(std::size_t step) const;
  void fail(std::size_t step, int stage, std::string_view cause);
  /// Whether a stage must be left out of a step because one of its inputs has failed. It has then
  /// failed too.
  bool inherits_failure(std::size_t step, int stage, const StageGraph::Node& node);

  SourcePort* source = nullptr;  ///< It does not retire before its parcels are routed.
  std::vector<Step> steps;
  std::vector<Error> errors;
  bool times_stages = false;
  std::vector<std::int64_t> spent_ns;  ///< By stage.
  DataWriter restated;        ///< Room for what the inputs of the host stage at hand restate.
  Parcel* next = nullptr;     ///< In a `ParcelQueue`.
  std::vector<Value> inputs;  ///< Room for those of the host stage at hand.

 private:
  using Range = std::pair<std::size_t, std::size_t>;

  Range& range_of(std::size_t step, int stage) { return ranges_[step * width_ + (stage + 1)]; }

  /// Health's, and then each stage's, so that a stage can read its inputs' while it writes.
  std::vector<DataWriter> writers_;
  const std::size_t width_ = writers_.size();
  std::vector<Range> ranges_;  ///< By step, then by writer.
};

/// Parcels in turn, linked through themselves so that queueing allocates nothing.
class ParcelQueue {
 public:
  bool empty() const { return first_ == nullptr; }

  void push(Parcel& parcel) {
    parcel.next = nullptr;
    (empty() ? first_ : last_->next) = &parcel;
    last_ = &parcel;
  }

  /// Leaves `other` empty.
  void append(ParcelQueue& other) {
    if (other.empty()) return;
    (empty() ? first_ : last_->next) = std::exchange(other.first_, nullptr);
    last_ = other.last_;
  }

  Parcel& pop() { return *std::exchange(first_, first_->next); }

 private:
  Parcel* first_ = nullptr;
  Parcel* last_ = nullptr;
};

}  // namespace penstock
