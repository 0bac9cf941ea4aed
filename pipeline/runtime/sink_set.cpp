#include "pipeline/runtime/sink_set.hpp"

#include <algorithm>

namespace penstock {
namespace {

void add_counts(const SinkRunner& sink, SinkStats& sum) {
  if (sink.options().is_watcher) return;
  const SinkStats stats = sink.stats();
  sum.written += stats.written;
  sum.dropped += stats.dropped;
  sum.failed += stats.failed;
}

}  // namespace

std::vector<Feed>::iterator SinkSet::find(const std::string& name, bool is_watcher) {
  return std::ranges::find_if(installed_, [&](const Feed& feed) {
    return feed.sink->name() == name && feed.sink->options().is_watcher == is_watcher;
  });
}

SinkRunner* SinkSet::install(const std::shared_ptr<SinkRunner>& sink) {
  const SinkOptions& options = sink->options();
  SinkRunner* replaced = remove(options.name, options.is_watcher);
  // Whatever their names, those that are leaving may hold what this one is about to use.
  std::vector<std::shared_future<void>> earlier;
  for (const auto& other : leaving_) {
    if (!options.is_watcher && !other->options().is_watcher) earlier.push_back(other->ended());
  }
  sink->start(std::move(earlier));
  installed_.push_back({sink, options.inputs, options.accept});
  return replaced;
}

void SinkSet::destroy_ended() {
  std::erase_if(leaving_, [this](const auto& sink) {
    if (!sink->has_ended() || sink.use_count() > 1) return false;
    add_counts(*sink, destroyed_);
    return true;
  });
}

SinkStats SinkSet::former() const {
  SinkStats sum = destroyed_;
  for (const auto& sink : leaving_) add_counts(*sink, sum);
  return sum;
}

SinkRunner* SinkSet::remove(const std::string& name, bool is_watcher) {
  destroy_ended();
  const auto feed = find(name, is_watcher);
  if (feed == installed_.end()) return nullptr;
  feed->sink->note_put_out();
  leaving_.push_back(feed->sink);
  installed_.erase(feed);
  return leaving_.back().get();
}

void SinkSet::reroute(const SinkOptions& options) {
  const auto feed = find(options.name, options.is_watcher);
  if (feed == installed_.end()) return;
  feed->inputs = options.inputs;
  feed->accept = options.accept;
}

std::vector<Feed> SinkSet::feeds_of(const std::string& pipeline) const {
  std::vector<Feed> feeds;
  for (const Feed& feed : installed_) {
    const auto is_its = [&](const auto& input) { return input.first == pipeline; };
    if (feed.sink->options().is_watcher || feed.sink->wants_packets() ||
        std::ranges::any_of(feed.inputs, is_its)) {
      feeds.push_back(feed);
    }
  }
  return feeds;
}

std::vector<SinkRunner*> SinkSet::all() const {
  std::vector<SinkRunner*> sinks;
  sinks.reserve(installed_.size() + leaving_.size());
  for (const Feed& feed : installed_) sinks.push_back(feed.sink.get());
  for (const auto& sink : leaving_) sinks.push_back(sink.get());
  return sinks;
}

}  // namespace penstock
