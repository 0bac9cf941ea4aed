#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "pipeline/deliver/feeds.hpp"
#include "pipeline/deliver/parcel.hpp"
#include "pipeline/deliver/sink_runner.hpp"
#include "pipeline/intake/source_port.hpp"

namespace penstock {

/// Sorts one pipeline's records by the sinks that want them, and passes them on in batches. The
/// delivery thread's.
class Router {
 public:
  /// The arguments must outlive it.
  Router(const Intake& intake, const Feeds& feeds)
      : plan_(intake.plan),
        intake_(intake),
        current_(feeds),
        readers_(plan_.graph.nodes.size() + 1) {}
  Router(const Router&) = delete;
  Router& operator=(const Router&) = delete;
  ~Router() { Feeds::unsubscribe(feeds_); }

  /// Takes up a change in the pipeline's sinks, and returns whether there was one. Call it after
  /// `flush` only.
  bool refresh();

  const Feeds::Taken& feeds() const { return feeds_; }
  bool is_read(int stage) const { return !readers_[stage + 1].empty(); }
  bool wants_frames() const { return wants_frames_; }

  /// `format` is null unless the item still has its frame.
  void add(SourcePort& source, int stage, const Item& item, const FrameFormat* format, Value data,
           HealthPlace place);

  /// Keeps a retiring source alive until the sinks are done with its records.
  void keep(const std::shared_ptr<SourcePort>& source);

  /// The same for a source that goes on in a pipeline with the sinks `next`, for those that are
  /// not among them.
  void keep_for_others(const std::shared_ptr<SourcePort>& source, const Feeds& next);

  void flush();

 private:
  struct Route {
    const SinkFeed* feed;
    RecordBatch staged;
  };

  void part_with(Route& route);

  const PipelinePlan& plan_;
  const Intake& intake_;
  const Feeds& current_;
  Feeds::Taken feeds_;
  std::vector<Route> routes_;
  std::vector<std::vector<Route*>> readers_;  ///< Of health, then of each stage.
  bool wants_frames_ = false;
  RecordPages pages_;
  std::vector<Route*> takers_;  ///< Of the record at hand.
};

}  // namespace penstock
