#include "pipeline/intake/intake.hpp"

#include "pipeline/api/clock.hpp"
#include "pipeline/intake/source_port.hpp"

namespace penstock {

void Intake::add(const std::shared_ptr<SourcePort>& source) {
  const std::lock_guard lock(mutex_);
  source->scheduled.home = added_++ % plan.limits.lanes;
  sources_.emplace(source.get(), source);
}

void Intake::remove(const SourcePort& source) {
  const std::lock_guard lock(mutex_);
  sources_.erase(&source);
}

Intake::Sources Intake::sources() const {
  const std::lock_guard lock(mutex_);
  Sources all;
  all.reserve(sources_.size());
  for (const auto& entry : sources_) all.push_back(entry.second);
  return all;
}

void Intake::list(SourcePort& source) {
  source.scheduled.next = listed_.load(std::memory_order_relaxed);
  while (!listed_.compare_exchange_weak(source.scheduled.next, &source, std::memory_order_release,
                                        std::memory_order_relaxed)) {
  }
  dispatcher_bell.ring();
  forewarn_after_quiet();
}

/// After a quiet spell the threads behind the GPU are in deep sleep, and waking one after another
/// would take longer than the job. So the source's thread wakes them while the job runs.
void Intake::forewarn_after_quiet() {
  constexpr std::int64_t kQuietNs = 8'000'000;
  if (!plan.on_gpu || paused) return;
  if (steady_ns() - active_ns.load(std::memory_order_relaxed) < kQuietNs) return;
  delivery_bell.forewarn();
  sinks.forewarn();
}

void Intake::watch(std::shared_ptr<SourcePort> source) {
  const std::lock_guard lock(mutex_);
  watched_.push_back(std::move(source));
  has_watched_ = true;
  delivery_bell.ring();
}

bool Intake::take_watched(Sources& sources) {
  if (!has_watched_) return false;
  const std::lock_guard lock(mutex_);
  sources.insert(sources.end(), watched_.begin(), watched_.end());
  watched_.clear();
  has_watched_ = false;
  return true;
}

}  // namespace penstock
