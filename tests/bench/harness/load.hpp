#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <stop_token>
#include <thread>
#include <vector>

#include "pipeline/runtime/runtime.hpp"
#include "tests/bench/harness/inputs.hpp"
#include "tests/support/stage_list.hpp"

namespace penstock::bench {

struct LoadSpec {
  const Inputs* inputs = nullptr;  ///< Shared out among the sources; each goes round its own.
  std::uint32_t sources = 1;
  Format format;
  Planes planes;
  std::uint32_t block = 0;  ///< For samples.
  std::vector<test::StageEntry> stages;
  PipelineOptions options;
  /// Stages whose records are checked although another reads them.
  std::vector<std::string> also_checks;
  /// On the sink's thread, for every record: whether it is right for this one of the inputs.
  std::function<bool(const Record&, std::size_t input)> is_right;
  /// For stages that read across items: how many of them a record stands for, if not one, and how
  /// many of each source's may still be without one when it pauses.
  std::function<double(const Record&)> items_in;
  double owed_items = 0;
  /// A further sink for the same records.
  std::function<std::unique_ptr<Sink>()> also_to;
};

/// A pipeline of the real runtime, between threads that commit prefilled slots and a sink that
/// counts and checks the records. Its end drains the runtime. The inputs must outlive it.
class Load {
 public:
  Load(const Context& context, Runtime& runtime, LoadSpec spec);
  Load(const Load&) = delete;
  Load& operator=(const Load&) = delete;
  ~Load();

  /// At `items_per_s` over all sources, or if that is 0, as fast as slots come back.
  void start(double items_per_s = 0);
  void end_feeding() { feeders_.clear(); }
  /// Waits for all that was committed. Throws unless every record arrived and was right.
  void stop();

  /// While it runs: `items_per_s`, `batch`, `overhead`, `lane_overhead`, and for each stage
  /// `NAME_us`, its mean time in a job.
  Figures watch(double seconds) const;
  /// `start`, a warm-up, `watch` and `stop`.
  Figures run(double seconds, double items_per_s = 0);

  /// After `stop`, if it was paced: from each commit to its record's arrival in the sink.
  const std::vector<double>& latencies_us() const { return latencies_us_; }

  Pipeline& pipeline() const { return *pipeline_; }
  std::vector<std::shared_ptr<Attachment>> attachments() const;

 private:
  class Feed;
  class CheckingSink;

  void flood(std::span<Feed> feeds, const std::stop_token& stop) const;
  void pace(std::span<Feed> feeds, double items_per_s, const std::stop_token& stop) const;
  std::uint64_t processed() const;

  Runtime& runtime_;
  LoadSpec spec_;
  Pipeline* pipeline_ = nullptr;
  std::size_t records_per_item_ = 0;
  std::vector<Feed> feeds_;
  std::vector<std::jthread> feeders_;

  // The sink's thread, while it runs.
  std::atomic<bool> keeps_latencies_{false};
  std::vector<double> latencies_us_;
  double records_ = 0;  ///< Each counts for the items that it stands for.
  std::uint64_t wrong_ = 0;
};

/// A runtime of its own with one load.
struct Solo {
  Solo(const Context& context, LoadSpec spec, RuntimeOptions options = {})
      : runtime(std::move(options)), load(context, runtime, std::move(spec)) {}

  Runtime runtime;
  Load load;
};

}  // namespace penstock::bench
