#include "pipeline/deliver/feeds.hpp"

#include <algorithm>

#include "pipeline/deliver/sink_runner.hpp"

namespace penstock {

void Feeds::set(std::vector<SinkFeed> feeds) {
  auto takers = std::make_shared<std::vector<std::shared_ptr<TakesPackets>>>();
  for (const SinkFeed& feed : feeds) {
    if (auto* taker = feed.sink->as<TakesPackets>()) takers->emplace_back(feed.sink, taker);
  }
  const std::lock_guard lock(mutex_);
  wants_packets_ = !takers->empty();
  packet_takers_ = std::move(takers);
  current_.list = std::make_shared<std::vector<SinkFeed>>(std::move(feeds));
  version_ = ++current_.version;
}

Feeds::Taken Feeds::take() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

Feeds::Taken Feeds::subscribe() const {
  const std::lock_guard lock(mutex_);
  for (const SinkFeed& feed : *current_.list) feed.sink->add_feeder();
  return current_;
}

void Feeds::unsubscribe(const Taken& taken) {
  for (const SinkFeed& feed : *taken.list) feed.sink->remove_feeder();
}

Feeds::PacketTakers Feeds::packet_takers() const {
  const std::lock_guard lock(mutex_);
  return packet_takers_;
}

void Feeds::forewarn() const {
  const Taken taken = take();
  for (const SinkFeed& feed : *taken.list) feed.sink->forewarn();
}

bool Feeds::holds_back() {
  if (is_newer_than(dispatchers_)) dispatchers_ = take();
  return std::ranges::any_of(*dispatchers_.list,
                             [](const SinkFeed& feed) { return feed.sink->holds_back(); });
}

}  // namespace penstock
