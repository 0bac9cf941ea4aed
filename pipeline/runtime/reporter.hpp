#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "pipeline/runtime/router.hpp"
#include "pipeline/timeline/timeline.hpp"

namespace penstock {

/// Makes a source's records, given its items and notes in order: from the device stages' results,
/// through the host stages, and of its health. The delivery thread's.
class Reporter {
 public:
  Reporter(const Core& core, Router& router, Timeline& timeline);

  /// After a change in what the router reads.
  void find_wanted_stages();

  void report_run(const Job& job, const Job::Run& run);
  void report_note(SourcePort& source, const Note& note);
  void report_announcement(SourcePort& source, Value data);
  /// After the runs of one job.
  void note_host_times();

  /// Any thread.
  std::uint64_t errors(std::size_t stage) const { return stages_[stage].errors.read(); }

 private:
  struct PerStage {
    DataWriter records;  ///< For the item at hand.
    bool is_wanted = false;
    std::int64_t spent_ns = 0;
    std::int64_t logged_ns = 0;
    Counter<> errors;
  };

  void report_notes_before(SourcePort& source, const Item& item);
  void report_item(const Job& job, const Job::Run& run, std::uint32_t index);
  void report_result(const Job& job, const Job::Run& run, std::uint32_t index, int stage,
                     Emitter& emitter);
  /// `item` is null if no item is at hand.
  std::span<const Value> gather_inputs(const StageGraph::Node& node, const Item* item);
  void take_snapshot(SourcePort& source, const Item& item, const FrameFormat& format,
                     std::uint64_t failed_stages);
  void finish(SourcePort& source, bool for_good);
  void interrupt(SourcePort& source, SourceState state);
  /// Calls `close` for each stage, after a host stage has read what those before it gave.
  template <class Close>
  void close_stages(SourcePort& source, Close close);
  void report_gap(SourcePort& source, const Item& next);
  /// Runs `make`, then routes the stage's records. False if it threw.
  template <class Make>
  bool emit(SourcePort& source, int stage, const Item& item, const FrameFormat* format, Make make);
  void count_error(const SourcePort& source, int stage, std::string_view cause);

  const Core& core_;
  Router& router_;
  Timeline& timeline_;
  std::vector<PerStage> stages_;
  std::vector<Value> inputs_;
  DataWriter health_;
};

}  // namespace penstock
