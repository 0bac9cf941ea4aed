#include "pipeline/runtime/feeds.hpp"

#include <algorithm>

#include "pipeline/runtime/sink_runner.hpp"

namespace penstock {

void Feeds::set(std::vector<Feed> feeds) {
  const std::lock_guard lock(mutex_);
  wants_packets_ =
      std::ranges::any_of(feeds, [](const Feed& feed) { return feed.sink->wants_packets(); });
  current_.list = std::make_shared<std::vector<Feed>>(std::move(feeds));
  version_ = ++current_.version;
}

Feeds::Taken Feeds::take() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

Feeds::Taken Feeds::subscribe() const {
  const std::lock_guard lock(mutex_);
  for (const Feed& feed : *current_.list) feed.sink->add_feeder();
  return current_;
}

void Feeds::unsubscribe(const Taken& taken) {
  for (const Feed& feed : *taken.list) feed.sink->remove_feeder();
}

}  // namespace penstock
