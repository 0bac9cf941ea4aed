#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "pipeline/deliver/parcel.hpp"
#include "pipeline/deliver/router.hpp"

namespace penstock {

/// Fills a source's parcel from its items and notes, given in order: with the device stages'
/// records, and with those of its health. The delivery thread's, whose helpers may call `add_run`
/// for different sources at once.
class Reporter {
 public:
  explicit Reporter(const PipelinePlan& plan);

  /// After a change in what the router reads.
  void find_wanted_stages(const Router& router);

  /// Moves the run's items out of the job.
  void add_run(Parcel& parcel, Job& job, const Job::Run& run);
  void add_note(Parcel& parcel, const Note& note);
  /// Has the device stages give what they still owe, and leaves word for the host stages.
  void add_closing(Parcel& parcel, const Closing& closing);

  /// Any thread: the objects that a stage wanted and had no room for.
  std::uint64_t uncropped(std::size_t stage) const { return uncropped_[stage]; }

 private:
  /// One item of a job, and the step that it has become.
  struct At {
    Parcel& parcel;
    std::size_t step;
    const Job& job;
    std::uint32_t index;
    Binding& binding;
  };

  void add_notes_before(Parcel& parcel, const Item& item);
  void add_last_closing(Parcel& parcel, const Note& note);
  void add_item(Parcel& parcel, Job& job, const Job::Run& run, std::uint32_t index);
  void report_stage(const At& at, int stage);
  void report_result(const At& at, int stage, Emitter& emitter) const;
  void report_objects(const At& at, int stage, Emitter& emitter) const;

  const PipelinePlan& plan_;
  std::vector<int> device_stages_;
  std::uint64_t wanted_stages_ = 0;
  std::deque<std::atomic<std::uint64_t>> uncropped_;  ///< By stage.
};

}  // namespace penstock
