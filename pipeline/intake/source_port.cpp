#include "pipeline/intake/source_port.hpp"

#include <functional>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/random_number.hpp"
#include "pipeline/api/takes_samples.hpp"

namespace penstock {
namespace {

std::uint32_t ring_slots(const SourceOptions& options, const Shape& source) {
  if (options.ring_slots > 0) return options.ring_slots;
  return source.kind == Kind::samples ? 64 : 4;
}

/// A file is one of perhaps thousands, and its start is no news.
void log_up(const std::string& name, const Format& format, const SourceStats& stats) {
  const auto* frame = std::get_if<FrameFormat>(&format);
  log(stats.live ? LogLevel::info : LogLevel::debug, "source \"", name,
      "\": up: ", frame ? concat(frame->width, "×", frame->height, " pictures") : "data arrives",
      stats.decoder.empty() ? "" : ", decoded by " + stats.decoder);
}

void tap_samples(const SinkView::PacketTakers& takers, const SourceInfo& source,
                 const SampleBlock& block) {
  for (const auto& taker : *takers) {
    if (auto* sink = dynamic_cast<TakesSamples*>(taker.get())) sink->take_samples(source, block);
  }
}

}  // namespace

SourcePort::SourcePort(Intake& intake, SourceOptions options)
    : ring(ring_slots(options, intake.plan.graph.source), options.overflow),
      info_(std::move(options.info)),
      block_(intake.plan.graph.source.block),
      is_video_(intake.plan.graph.source.kind == Kind::video),
      gpu_(intake.plan.device->cuda_index()),
      pictures_(intake.plan.pictures),
      slots_(intake.plan.pinned),
      intake_(&intake),
      mailbox_(intake.mailbox),
      gives_snapshots_(is_video_) {
  info_.pipeline = intake.plan.options.name;
  info_.instance = random_number();
  host_locals = attach_stages(intake.plan, options.overrides);
  delivered.stage_names = keep_names(intake.plan.graph);
}

std::shared_ptr<SourcePort> SourcePort::attach(Intake& intake, SourceOptions options) {
  std::shared_ptr<SourcePort> source(new SourcePort(intake, std::move(options)));
  source->info_.handle = source;
  intake.add(source);
  return source;
}

std::vector<StageLocal> SourcePort::attach_stages(const PipelinePlan& plan,
                                                  const Setting& overrides) {
  std::vector<StageInfo> stages;
  for (const auto& node : plan.graph.nodes) {
    StageInfo& stage = stages.emplace_back(StageInfo{node.name, node.type->name, node.params});
    for (const auto& [key, value] : overrides[node.name].table()) stage.params.set(key, value);
    if (node.output.kind == Kind::objects && node.repeats != StageGraph::kSource) {
      stage.repeats = plan.graph.node(node.repeats).name;
    }
    stage.outline = node.stage->outline(stage.params);
  }
  info_.stages.set(std::move(stages));

  const CurrentStages::List published = info_.stages.get();
  std::vector<StageLocal> locals(published->size());
  for (std::size_t index = 0; index < locals.size(); ++index) {
    const HostStage* stage = plan.graph.nodes[index].on_host;
    if (stage) locals[index].local = stage->attach((*published)[index].params, info_);
  }
  return locals;
}

std::vector<std::string_view> SourcePort::keep_names(const StageGraph& graph) {
  std::vector<std::string_view> names;
  names.reserve(graph.nodes.size());
  for (const auto& node : graph.nodes) names.emplace_back(*names_.insert(node.name).first);
  return names;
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
  if (detached_ || (info_.progress && info_.progress->is_cut_off())) return false;
  const bool restarts = !binding_ || binding_->format != format;
  if (restarts) bind(format);
  if (item.length == 0 || item.length > std::max(block_, 1U)) {
    throw SourceError(SourceState::unsupported,
                      concat("an item's length of ", item.length, " does not fit the pipeline"));
  }
  if (item.time_ns == 0) item.time_ns = wall_ns();
  if (ring.state() != SourceState::up) {
    post(SourceState::up, "", false, item.time_ns);
    log_up(info_.name, format, stats());
  }
  if (item.damaged) ++damaged_;

  std::unique_lock intake_lock(intake_mutex_);
  const bool is_paused = intake_.load()->paused;
  const auto* samples = std::get_if<BlockFormat>(&format);
  SinkView::PacketTakers takers;
  if (const SinkView& sinks = intake_.load()->sinks; samples && sinks.wants_packets()) {
    takers = sinks.packet_takers();
  }
  intake_lock.unlock();
  // Before the ring, which may drop the block, and which lets its records go to the sinks.
  if (takers && !item.on_device) {
    tap_samples(takers, info_,
                {.bytes = {item.data, item.bytes},
                 .format = *samples,
                 .length = item.length,
                 .position = ring.next_position(),
                 .pts_ns = item.pts_ns,
                 .time_ns = item.time_ns,
                 .restarts = restarts});
  }
  const Ring::Pushed pushed = ring.push(std::move(item), binding_, is_paused);
  if (pushed == Ring::Pushed::newly_listed) {
    intake_lock.lock();
    intake_.load()->list(*this);
  }
  return pushed != Ring::Pushed::refused;
}

void SourcePort::bind(const Format& format) {
  const std::lock_guard lock(bind_mutex_);
  binding_ = std::make_shared<Binding>(intake_.load()->plan, info_, format);
  std::erase_if(bindings_, std::mem_fn(&std::weak_ptr<Binding>::expired));
  bindings_.push_back(binding_);
}

void SourcePort::move_to(Intake& to) {
  const std::lock_guard lock(intake_mutex_);
  if (Intake* from = intake_.load(); from != &to) {
    to.add(shared_from_this());
    from->remove(*this);
    if (owes_snapshot_) {
      --mailbox_->snapshots;
      ++to.mailbox->snapshots;
    }
    mailbox_ = to.mailbox;
    intake_ = &to;
    if (ring.has_notes()) to.watch(shared_from_this());
  }
  if (ring.unpark()) to.list(*this);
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
  const std::lock_guard lock(intake_mutex_);
  intake_.load()->host_copied_bytes.fetch_add(bytes, std::memory_order_relaxed);
}

void SourcePort::count_fault(PacketFault fault, std::uint64_t packets) {
  packet_faults_.at(static_cast<std::size_t>(fault)).fetch_add(packets, std::memory_order_relaxed);
}

bool SourcePort::wants_packets() const {
  const std::lock_guard lock(intake_mutex_);
  return intake_.load()->sinks.wants_packets();
}

void SourcePort::tap(const std::shared_ptr<const Packet>& packet) {
  std::unique_lock lock(intake_mutex_);
  const SinkView::PacketTakers takers = intake_.load()->sinks.packet_takers();
  lock.unlock();
  for (const auto& taker : *takers) taker->take_packet(info_, packet);
}

bool SourcePort::request(Mailbox::Request request) {
  request.source = shared_from_this();
  const std::lock_guard lock(intake_mutex_);
  return mailbox_->post(std::move(request));
}

std::shared_future<Snapshot> SourcePort::snapshot() {
  const std::lock_guard lock(intake_mutex_);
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
  const std::lock_guard lock(intake_mutex_);
  gives_snapshots_ = static_cast<bool>(snapshot.frame);
  if (!owes_snapshot_.exchange(false)) return;
  --mailbox_->snapshots;
  // Only those who asked may keep the slot.
  std::exchange(snapshot_promise_, {}).set_value(std::move(snapshot));
  snapshot_ = {};
}

void SourcePort::discard() {
  ring.discard(DropReason::shutdown);
  const std::lock_guard lock(intake_mutex_);
  intake_.load()->ask_for_sweep();
}

bool SourcePort::leaves_hole() const {
  return delivered.has_lost_items && info_.progress && info_.progress->has_sequel();
}

void SourcePort::close() {
  closed_by_owner_ = true;
  ring.close();
}

void SourcePort::detach(SourceState state, std::string detail) {
  if (state == SourceState::ended && closed_by_owner_) state = SourceState::stopped;
  ring.close();  // First, because a blocked commit holds the lock.
  const std::lock_guard lock(commit_mutex_);
  detached_ = true;
  binding_.reset();
  post(state, std::move(detail), true);
}

void SourcePort::post(SourceState state, std::string detail, bool is_last, std::int64_t time_ns) {
  if (!ring.post(state, std::move(detail), is_last, time_ns)) return;
  const std::lock_guard lock(intake_mutex_);
  intake_.load()->watch(shared_from_this());
}

SourceStats SourcePort::stats() const {
  SourceStats stats = ring.stats();
  std::copy(packet_faults_.begin(), packet_faults_.end(), stats.packet_faults.begin());
  stats.decoding = decoding_;
  stats.damaged = damaged_;
  stats.is_video = is_video_;
  const std::lock_guard lock(decoder_mutex_);
  stats.decoder = decoder_;
  return stats;
}

void SourcePort::retire() {
  delivered.binding.reset();
  host_locals.clear();
  give_snapshot({});
  slots_.close();
  const std::lock_guard lock(intake_mutex_);
  retired_ = true;
  intake_.load()->remove(*this);
  has_retired_.notify_all();
}

void SourcePort::wait_until_retired(const std::stop_token& stop) {
  std::unique_lock lock(intake_mutex_);
  has_retired_.wait(lock, stop, [this] { return is_retired(); });
}

}  // namespace penstock
