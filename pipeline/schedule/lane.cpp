#include "pipeline/schedule/lane.hpp"

#include <algorithm>
#include <bit>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// Up to here the gather kernel beats the copy engine, which costs about 3 µs for each piece.
constexpr std::size_t kMaxGatherBytes = std::size_t{128} << 10;
/// Up to here a wide gather does. It moves a little less in a second, but saves two calls and two
/// changes of engine.
constexpr std::size_t kMaxWideBytes = std::size_t{16} << 20;

bool can_be_gathered(const std::byte* data) {
  return reinterpret_cast<std::uintptr_t>(data) % kTransferAlign == 0;
}

/// How many of the first items lie one after another in memory, as they will on the device.
std::size_t count_adjacent(std::span<const Job::Member> items) {
  const auto last =
      std::ranges::adjacent_find(items, [](const Job::Member& a, const Job::Member& b) {
        return b.item.data != a.item.data + upload_bytes(a.item) || b.item.on_device || b.skips_all;
      });
  return std::min(static_cast<std::size_t>(last - items.begin()) + 1, items.size());
}

}  // namespace

Lane::Lane(const PipelinePlan& plan, Submitter& submitter, Doorbell& bell, LaunchCounts& counts)
    : plan_(plan),
      submitter_(submitter),
      counts_(counts),
      memory_(plan),
      completion_(*memory_.completion.as<Completion>()),
      table_(plan, memory_, counts),
      stream_(plan.device->make_stream(plan.options.priority, bell)) {
  if (plan.on_gpu && !plan.graph.segments[0].stages.empty()) {
    inputs_ = plan.memory->take(plan.limits.max_job_bytes);
  }
  copies_.reserve(plan.limits.max_batch);
  for (const auto& node : plan.graph.nodes) {
    events_.push_back(node.needs.state_bytes > 0 ? plan.device->make_event() : nullptr);
  }
  for (std::size_t segment = 0; segment < plan.graph.segments.size(); ++segment) {
    capture_segment(segment);
  }
}

void Lane::capture_segment(std::size_t segment) {
  const std::vector<int>& stages = plan_.graph.segments[segment].stages;
  const bool has_state =
      std::ranges::any_of(stages, [this](int stage) { return !!events_[stage]; });
  auto& buckets = buckets_.emplace_back();
  // The largest first, so that what a stage sets up for it can serve the others.
  for (const std::uint32_t rows :
       job_sizes(plan_.limits.max_rows_of(plan_.graph.segments[segment]))) {
    Bucket& bucket = buckets.emplace_back(Bucket{.layout = TableLayout(plan_, segment, rows)});
    for (std::size_t place = 0; place < stages.size(); ++place) {
      bucket.stages.emplace_back(plan_.graph.node(stages[place]), stages[place], *stream_, memory_,
                                 bucket.layout, place);
    }
    const Program::Target target{plan_,         *stream_,      memory_,
                                 bucket.layout, bucket.stages, segment == 0 && plan_.on_gpu};
    using enum Program::Form;
    for (const auto form : {plain, timed, split, wide}) {
      if (form == split && !has_state) continue;
      if (form == wide && (rows > 1 || !target.gathers_items)) continue;
      Program& program = bucket.programs.at(static_cast<std::size_t>(form));
      program = Program::capture(target, form);
      counts_.graph_captures.add(program.launches);
      warm_up(bucket, program);
      if (launcher_ || program.quick_steps == program.steps.size()) continue;
      launcher_ = std::make_unique<Launcher>(*plan_.device,
                                             [this](Launcher::Steps steps) { enqueue(steps, {}); });
    }
  }
  std::ranges::reverse(buckets);
}

void Lane::warm_up(const Bucket& bucket, const Program& program) {
  std::fill_n(memory_.host_table.data(), bucket.layout.bytes, std::byte{0});
  for (const Program::Step& step : program.steps) {
    if (step.graph) stream_->launch(*step.graph);
  }
  stream_->synchronize();
}

void Lane::make_room(const Job& job) {
  std::size_t bytes = 0;
  for (const Job::Member& member : job.items) bytes += upload_bytes(member.item);
  if (inputs_.data() && bytes > inputs_.size()) inputs_ = plan_.memory->take(bytes);
}

void Lane::start(Job& job, std::span<Lane* const> earlier) {
  job_ = &job;
  segment_ = 0;
  recorded_stages_ = 0;
  chosen_ = table_.choose(job, 0);
  const Bucket& bucket = bucket_for(chosen_.rows);
  stream_->begin_range(plan_.options.name);
  is_wide_ = goes_wide(bucket);
  place_inputs(bucket.layout.max_items);
  // Before the uploads, or the time that it takes would pass for theirs in the gap accounting.
  table_.write(job, 0, chosen_, bucket.layout, ++ticket_);
  if (!copies_.empty()) {
    submitter_.wait();
    if (plan_.options.timing) {
      stream_->stamp(memory_.stamps.as<std::int64_t>() + LaneMemory::kUploadStamp);
    }
    stream_->upload(copies_);
  }
  const auto form = !earlier.empty()   ? Program::Form::split
                    : is_wide_         ? Program::Form::wide
                    : job.times_stages ? Program::Form::timed
                                       : Program::Form::plain;
  run(bucket.in(form), earlier);
  stream_->end_range();
}

/// The copy engine leaves the GPU's cores to other jobs. With none of those, latency is all that
/// counts.
bool Lane::goes_wide(const Bucket& bucket) const {
  const Item& item = job_->items.front().item;
  return job_->is_alone && job_->items.size() == 1 &&
         !bucket.in(Program::Form::wide).steps.empty() && upload_bytes(item) > kMaxGatherBytes &&
         item.bytes <= kMaxWideBytes && can_be_gathered(item.data);
}

void Lane::place_inputs(std::uint32_t max_items) {
  copies_.clear();
  Copy* gathered = memory_.gather_list.as<Copy>();
  Copy* const gather_end = gathered + max_items;
  std::byte* to = inputs_.data();
  for (std::span<Job::Member> rest = job_->items; !rest.empty();) {
    // The gather has room only for the items that some stage runs on.
    if (!to || rest.front().item.on_device || rest.front().skips_all) {
      rest.front().input = rest.front().item.data;
      rest = rest.subspan(1);
      continue;
    }
    const auto stretch = rest.first(count_adjacent(rest));
    rest = rest.subspan(stretch.size());
    const std::byte* from = stretch.front().item.data;
    const Item& last = stretch.back().item;
    const Copy whole{from, to, static_cast<std::size_t>(last.data - from) + last.bytes};
    const bool is_gathered = is_wide_ || (whole.bytes <= kMaxGatherBytes && can_be_gathered(from));
    if (!is_gathered) copies_.push_back(whole);
    counts_.uploaded_bytes.add(whole.bytes);
    for (Job::Member& member : stretch) {
      if (is_gathered) *gathered++ = {member.item.data, to, member.item.bytes};
      member.input = to;
      to += upload_bytes(member.item);
    }
  }
  std::fill(gathered, gather_end, Copy{});
}

bool Lane::advance() {
  read_spans();
  chosen_ = table_.next_pass(*job_, segment_, chosen_);
  while (chosen_.items == 0) {
    if (++segment_ == plan_.graph.segments.size()) return false;
    chosen_ = table_.choose(*job_, segment_);
  }
  const Bucket& bucket = bucket_for(chosen_.rows);
  table_.write(*job_, segment_, chosen_, bucket.layout, ++ticket_);
  run(bucket.in(job_->times_stages ? Program::Form::timed : Program::Form::plain), {});
  return true;
}

const Lane::Bucket& Lane::bucket_for(std::uint32_t rows) const {
  return buckets_[segment_][std::bit_width(std::max(rows, 1U) - 1)];
}

void Lane::run(const Program& program, std::span<Lane* const> earlier) {
  program_ = &program;
  counts_.graph_launches.add(program.launches);
  const Launcher::Steps steps = program.steps;
  if (steps.size() == 1) return submitter_.launch(*stream_, *steps.front().graph);
  submitter_.wait();
  enqueue(steps.first(program.quick_steps), earlier);
  if (program.quick_steps == steps.size()) return;
  // Now, or the source's next job would wait for the slow stage too.
  for (const int stage : plan_.graph.segments[segment_].stages) {
    if (events_[stage]) event_after(stage);
  }
  launcher_->hand_over(steps.subspan(program.quick_steps));
}

void Lane::check() {
  submitter_.wait();
  if (launcher_) launcher_->check();
  stream_->check();
}

void Lane::synchronize() {
  if (launcher_) launcher_->wait();
  stream_->synchronize();
}

void Lane::enqueue(Launcher::Steps steps, std::span<Lane* const> earlier) {
  for (const Program::Step& step : steps) {
    switch (step.kind) {
      case Program::Step::Kind::launch:
        stream_->launch(*step.graph);
        break;
      case Program::Step::Kind::enqueue:
        enqueue_uncaptured(step);
        break;
      case Program::Step::Kind::wait:
        for (Lane* lane : earlier) stream_->wait(lane->event_after(step.stage));
        break;
      case Program::Step::Kind::record:
        event_after(step.stage);
        break;
      case Program::Step::Kind::download:
        for (const Copy& piece : table_.downloads()) stream_->download(piece);
        break;
    }
  }
}

void Lane::enqueue_uncaptured(const Program::Step& step) {
  try {
    step.launch->enqueue();
  } catch (const std::exception& error) {
    job_->failed_stages |= stage_bit(step.stage);
    job_->failure = error.what();
  }
  stream_->check();  // It may have thrown because the device has failed.
}

/// A job in one launch records no event, since most are never waited on. If one is after all, the
/// event goes behind the whole job; the waiting job is split, and so has the exact ones.
Event& Lane::event_after(int stage) {
  const std::uint64_t bit = stage_bit(stage);
  if ((recorded_stages_ & bit) == 0) stream_->record(*events_[stage]);
  recorded_stages_ |= bit;
  return *events_[stage];
}

void Lane::read_spans() {
  const auto* stamps = memory_.stamps.as<const std::int64_t>();
  const bool began_with_copies = segment_ == 0 && !copies_.empty();
  const std::int64_t begin_ns =
      began_with_copies ? stamps[LaneMemory::kUploadStamp] : completion_.begin_ns;
  for (const Program::SpanPlan& plan : program_->spans) {
    const bool is_last = &plan == &program_->spans.back();
    job_->spans.push_back(
        {.begin_ns = plan.begin == LaneMemory::kGatherStamp ? begin_ns : stamps[plan.begin],
         .end_ns = is_last ? completion_.end_ns : stamps[plan.end],
         .kind = plan.kind,
         .stage = plan.stage});
  }
}

}  // namespace penstock
