#include "pipeline/runtime/source_port.hpp"

#include <random>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/runtime/sink_runner.hpp"

namespace penstock {
namespace {

std::uint32_t ring_slots(const SourceOptions& options, const Shape& source) {
  if (options.ring_slots > 0) return options.ring_slots;
  return source.kind == Kind::samples ? 64 : 4;
}

[[noreturn]] void refuse(const std::string& cause) {
  throw SourceError(SourceState::unsupported, cause);
}

void check_limits(const Format& format, const Core& core) {
  const Kind kind = core.graph.source.kind;
  const auto* frame = std::get_if<FrameFormat>(&format);
  if ((frame != nullptr) != (kind == Kind::video) ||
      std::holds_alternative<RecordsFormat>(format) != gives_records(kind)) {
    refuse(concat("the pipeline takes ", name_of(kind)));
  }
  if (gives_records(kind)) return;
  if (frame) {
    if (std::min(frame->width, frame->height) == 0 ||
        std::max(frame->width, frame->height) > kMaxFrameSide) {
      refuse(concat("the picture is ", frame->width, "×", frame->height,
                    ", and a side must be from 1 to ", kMaxFrameSide));
    }
    return;
  }
  const std::uint32_t channels = std::get<BlockFormat>(format).channels;
  const std::uint32_t most = std::min(kMaxChannels, core.limits.max_rows);
  if (channels == 0 || channels > most) {
    refuse(concat("it has ", channels, " channels, and the limit at this block size is ", most));
  }
}

/// After a quiet spell the threads behind the GPU are in deep sleep, and waking one after another
/// would take longer than the job. So the source's thread wakes them while the job runs.
void forewarn_after_quiet(Core& core) {
  constexpr std::int64_t kQuietNs = 8'000'000;
  if (!core.on_gpu || core.paused) return;
  if (steady_ns() - core.active_ns.load(std::memory_order_relaxed) < kQuietNs) return;
  core.delivery_bell.forewarn();
  const Feeds::Taken feeds = core.feeds.take();
  for (const Feed& feed : *feeds.list) feed.sink->forewarn();
}

/// A file is one of perhaps thousands, and its start is no news.
void log_up(const std::string& name, const Format& format, const SourceStats& stats) {
  const auto* frame = std::get_if<FrameFormat>(&format);
  log(stats.live ? LogLevel::info : LogLevel::debug, "source \"", name,
      "\": up: ", frame ? concat(frame->width, "×", frame->height, " pictures") : "data arrives",
      stats.decoder.empty() ? "" : ", decoded by " + stats.decoder);
}

}  // namespace

SourcePort::SourcePort(Core& core, SourceOptions options)
    : ring(ring_slots(options, core.graph.source), options.overflow),
      core_(core),
      info_(std::move(options.info)),
      block_(core.graph.source.block),
      is_video_(core.graph.source.kind == Kind::video),
      mailbox_(core.mailbox),
      slots_(core.pinned),
      gives_snapshots_(is_video_) {
  info_.pipeline = core.options.name;
  std::random_device entropy;
  info_.instance = std::uniform_int_distribution<std::uint64_t>()(entropy);
  for (const auto& node : core.graph.nodes) {
    StageInfo& stage =
        info_.stages.emplace_back(StageInfo{node.name, node.type->name, node.params});
    stage.has_lines_and_zones = node.type->has_lines_and_zones;
    stage.is_tracker = node.type->is_tracker;
    for (const int input : node.inputs) {
      if (input != StageGraph::kSource) stage.inputs.push_back(core.graph.node(input).name);
    }
    Setting& params = stage.params;
    for (const auto& [key, value] : options.overrides[node.name].table()) params.set(key, value);
    delivered.host_locals.push_back(node.on_host ? node.on_host->attach(params, info_) : nullptr);
  }
}

std::shared_ptr<SourcePort> SourcePort::make(Core& core, SourceOptions options) {
  std::shared_ptr<SourcePort> source(new SourcePort(core, std::move(options)));
  source->info_.handle = source;
  return source;
}

Ref<Slot> SourcePort::acquire(std::size_t bytes) {
  try {
    return slots_.acquire(bytes);
  } catch (const std::runtime_error& error) {
    throw SourceError(SourceState::failed, error.what());
  }
}

bool SourcePort::commit(Item item, const Format& format) {
  const std::lock_guard lock(commit_mutex_);
  if (detached_) return false;
  if (!binding_ || binding_->format != format) bind(format);
  if (item.length == 0 || item.length > std::max(block_, 1U)) {
    refuse(concat("an item's length of ", item.length, " does not fit the pipeline"));
  }
  if (item.time_ns == 0) item.time_ns = wall_ns();
  if (ring.state() != SourceState::up) {
    post(SourceState::up, "", false, item.time_ns);
    log_up(info_.name, format, stats());
  }
  if (item.damaged) ++damaged_;

  const Ring::Pushed pushed = ring.push(std::move(item), binding_, core_.paused);
  if (pushed == Ring::Pushed::newly_listed) {
    scheduled.next = core_.newly_listed.load(std::memory_order_relaxed);
    while (!core_.newly_listed.compare_exchange_weak(
        scheduled.next, this, std::memory_order_release, std::memory_order_relaxed)) {
    }
    core_.dispatcher_bell.ring();
    forewarn_after_quiet(core_);
  }
  return pushed != Ring::Pushed::refused;
}

void SourcePort::bind(const Format& format) {
  check_limits(format, core_);
  binding_ = std::make_shared<Binding>(core_, info_, format);
}

void SourcePort::restart() {
  const std::lock_guard lock(commit_mutex_);
  binding_.reset();
}

void SourcePort::report(SourceState state, std::string detail) {
  // A source that is down, perhaps for want of memory, leaves what it had to the others.
  if (state != SourceState::up) slots_.release_idle();
  post(state, std::move(detail), false);
}

void SourcePort::set_decoder(std::string name) {
  const std::lock_guard lock(decoder_mutex_);
  decoder_ = std::move(name);
}

void SourcePort::count_copy(std::size_t bytes) {
  core_.host_copied_bytes.fetch_add(bytes, std::memory_order_relaxed);
}

void SourcePort::count_mishap(Mishap mishap, std::uint64_t packets) {
  mishaps_.at(static_cast<std::size_t>(mishap)).fetch_add(packets, std::memory_order_relaxed);
}

void SourcePort::tap(const std::shared_ptr<const Packet>& packet) {
  const Feeds::Taken feeds = core_.feeds.take();
  for (const Feed& feed : *feeds.list) {
    if (feed.sink->wants_packets()) feed.sink->take_packet(info_, packet);
  }
}

void SourcePort::announce(Value data) {
  Mailbox::Announcement announcement{.source = shared_from_this()};
  announcement.data.push(data);
  if (mailbox_->post(std::move(announcement))) return;
  log(LogLevel::warn, "source ", info_.name,
      ": a health record is lost, since its pipeline is gone");
}

std::shared_future<Snapshot> SourcePort::snapshot() {
  const std::lock_guard lock(snapshot_mutex_);
  if (owes_snapshot_) return snapshot_;
  std::promise<Snapshot> promise;
  std::shared_future<Snapshot> future = promise.get_future();
  if (!gives_snapshots_) {
    promise.set_value({});
    return future;
  }
  snapshot_promise_ = std::move(promise);
  owes_snapshot_ = true;
  ++mailbox_->snapshots;
  return snapshot_ = future;
}

void SourcePort::give_snapshot(Snapshot snapshot) {
  const std::lock_guard lock(snapshot_mutex_);
  gives_snapshots_ = static_cast<bool>(snapshot.frame);
  if (!owes_snapshot_.exchange(false)) return;
  --mailbox_->snapshots;
  // Only those who asked may keep the slot.
  std::exchange(snapshot_promise_, {}).set_value(std::move(snapshot));
  snapshot_ = {};
}

void SourcePort::discard() {
  ring.discard(DropReason::shutdown);
  core_.has_discarded = true;
  core_.dispatcher_bell.ring();
}

void SourcePort::detach(SourceState state, std::string detail) {
  ring.close();  // First, because a blocked commit holds the lock.
  const std::lock_guard lock(commit_mutex_);
  detached_ = true;
  binding_.reset();
  post(state, std::move(detail), true);
}

void SourcePort::post(SourceState state, std::string detail, bool is_last, std::int64_t time_ns) {
  if (!ring.post(state, std::move(detail), is_last, time_ns)) return;
  const std::lock_guard lock(core_.sources_mutex);
  core_.with_notes.push_back(shared_from_this());
  core_.has_notes = true;
  core_.delivery_bell.ring();
}

SourceStats SourcePort::stats() const {
  SourceStats stats = ring.stats();
  std::copy(mishaps_.begin(), mishaps_.end(), stats.mishaps.begin());
  stats.decoding = decoding_;
  stats.damaged = damaged_;
  stats.is_video = is_video_;
  const std::lock_guard lock(decoder_mutex_);
  stats.decoder = decoder_;
  return stats;
}

void SourcePort::retire() {
  delivered.binding.reset();
  delivered.host_locals.clear();
  give_snapshot({});
  slots_.close();
  const std::lock_guard lock(core_.sources_mutex);
  core_.sources.erase(this);
  retired_ = true;
}

}  // namespace penstock
