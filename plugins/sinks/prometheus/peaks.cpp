#include "plugins/sinks/prometheus/peaks.hpp"

#include <utility>

namespace penstock {

bool Peaks::add(const Field& field, bool may_grow) {
  if (place_ == order_.size() || order_[place_]->first != field.path) {
    auto found = series_.find(field.path);
    if (found == series_.end()) {
      if (!may_grow) return false;
      const Series fresh{std::string(field.name), std::string(field.channel)};
      found = series_.emplace(field.path, fresh).first;
    }
    (place_ == order_.size() ? order_.emplace_back() : order_[place_]) = found;
  }
  const double value = field.value.number();
  order_[place_++]->second.unseen.include({value, value});
  return true;
}

void Peaks::scrape(std::int64_t now_ns, std::int64_t hold_ns, const Show& show) {
  // Rounding up keeps the lists short, however many scrapes there are.
  const std::int64_t step_ns = hold_ns / 8 + 1;
  const std::int64_t until_ns = (now_ns / step_ns + 1) * step_ns + hold_ns;
  for (auto entry = series_.begin(); entry != series_.end();) {
    auto& [name, channel, unseen, held] = entry->second;
    std::erase_if(held, [&](const Held& each) { return each.until_ns <= now_ns; });
    if (!unseen.is_empty()) {
      if (held.empty() || held.back().until_ns != until_ns) held.push_back({until_ns});
      held.back().range.include(std::exchange(unseen, {}));
    }
    if (held.empty()) {
      order_.clear();
      entry = series_.erase(entry);
      continue;
    }
    Range all;
    for (const Held& each : held) all.include(each.range);
    show(name, channel, all);
    ++entry;
  }
}

}  // namespace penstock
