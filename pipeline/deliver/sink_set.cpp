#include "pipeline/deliver/sink_set.hpp"

#include <algorithm>
#include <iterator>

namespace penstock {
namespace {

void add_counts(const SinkRunner& sink, SinkStats& sum) {
  if (sink.options().is_watcher) return;
  const SinkStats stats = sink.stats();
  sum.written += stats.written;
  sum.dropped += stats.dropped;
  sum.failed += stats.failed;
  sum.kept += stats.kept;
}

}  // namespace

std::vector<SinkFeed>::iterator SinkSet::find(const std::string& name, bool is_watcher) {
  return std::ranges::find_if(installed_, [&](const SinkFeed& feed) {
    return feed.sink->name() == name && feed.sink->options().is_watcher == is_watcher;
  });
}

SinkRunner* SinkSet::install(const std::shared_ptr<SinkRunner>& sink) {
  const SinkOptions& options = sink->options();
  SinkRunner* replaced = remove(options.name, options.is_watcher);
  // Whatever their names, those that are leaving may hold what this one is about to use.
  std::vector<std::shared_future<void>> earlier;
  for (const auto& other : leaving_) {
    if (options.is_watcher || other->options().is_watcher) continue;
    earlier.push_back(other->ended());
    if (other->name() == options.name) other->bequeath_to(*sink);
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

std::vector<SinkFeed> SinkSet::feeds_of(const std::string& pipeline) const {
  std::vector<SinkFeed> feeds;
  for (const SinkFeed& feed : installed_) {
    const auto is_its = [&](const auto& input) { return input.first == pipeline; };
    if (feed.sink->options().is_watcher || feed.sink->as<TakesPackets>() ||
        std::ranges::any_of(feed.inputs, is_its)) {
      feeds.push_back(feed);
    }
  }
  return feeds;
}

std::vector<SinkFeed> SinkSet::with_current_watchers(std::vector<SinkFeed> before) const {
  const auto is_watcher = [](const SinkFeed& feed) { return feed.sink->options().is_watcher; };
  std::erase_if(before, is_watcher);
  std::ranges::copy_if(installed_, std::back_inserter(before), is_watcher);
  return before;
}

std::vector<SinkRunner*> SinkSet::all() const {
  std::vector<SinkRunner*> sinks;
  sinks.reserve(installed_.size() + leaving_.size());
  for (const SinkFeed& feed : installed_) sinks.push_back(feed.sink.get());
  for (const auto& sink : leaving_) sinks.push_back(sink.get());
  return sinks;
}

}  // namespace penstock
