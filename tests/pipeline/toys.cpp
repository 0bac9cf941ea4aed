#include "tests/pipeline/toys.hpp"

#include <numeric>
#include <random>
#include <thread>

#include "pipeline/api/clock.hpp"

namespace penstock::test {
namespace {

void sleep_ns(std::int64_t ns) {
  if (ns > 0) std::this_thread::sleep_for(std::chrono::nanoseconds(ns));
}

void toy_cpu(const ToyArgs& args) {
  for (std::uint32_t index = 0; index < *args.count; ++index) {
    toy_run(
        args.entries + index,
        [](const ToyEntry& entry) {
          if (entry.faults) throw std::runtime_error("a planted fault");
          sleep_ns(entry.delay_ns);
        },
        [](const ToyEntry& entry) {
          return std::accumulate(entry.input, entry.input + entry.words, 0U);
        });
  }
}

struct ToyLocal final : SourceLocal {
  std::minstd_rand random;
  std::int64_t delay_us = 0;
  std::int64_t total = 0;
  bool waits = false;
};

class Toy final : public DeviceStage {
 public:
  Toy(Setting params, Kind input, Kind output)
      : params_(std::move(params)),
        reads_items_(input == Kind::video || input == Kind::samples),
        output_{.kind = output} {}

  Shape output() const override { return output_; }

  Needs needs() const override {
    const bool stays = !gives_records(output_.kind);
    return {
        .entry_bytes = sizeof(ToyEntry),
        .output_bytes = stays ? sizeof(ToyResult) : 0,
        .result_bytes =
            stays ? 0 : sizeof(ToyResult) + static_cast<std::size_t>(params_["padding"].integer()),
        .state_bytes = params_["state"].boolean() ? sizeof(std::uint32_t) : 0,
        .capturable = params_["capturable"].boolean()};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    if (context.params["refuses"].boolean()) throw std::runtime_error("a planted refusal");
    auto local = std::make_unique<ToyLocal>();
    local->random.seed(params_["seed"].integer() + std::hash<std::string>()(context.source.name));
    local->delay_us = context.params["delay_us"].integer();
    return local;
  }

  void prepare(Work& work) const noexcept override {
    auto& local = static_cast<ToyLocal&>(*work.local);
    std::int64_t delay_us = local.delay_us;
    // Mostly none and now and then a long one, which makes later jobs overtake.
    if (jitter_us_ > 0 && local.random() % 4 == 0) {
      delay_us += static_cast<std::int64_t>(local.random()) % jitter_us_;
    }
    sleep_ns(stall_us_ * 1000);
    if (is_gated_) ++gated_items_prepared;
    *static_cast<ToyEntry*>(work.entry) = {
        .input = reinterpret_cast<const std::uint32_t*>(work.inputs[0]),
        .result =
            reinterpret_cast<ToyResult*>(gives_records(output_.kind) ? work.result : work.output),
        .state = reinterpret_cast<std::uint32_t*>(work.state),
        .words = reads_items_ ? work.item->bytes / 4 : 1,
        .run = work.run,
        .delay_ns = static_cast<std::uint32_t>(delay_us * 1000),
        .reset = work.reset,
        .faults = std::cmp_equal(work.item->seq, faults_at_)};
  }

  void enqueue(const Launch& launch) const override {
    if (params_["enqueue_throws"].boolean()) throw std::runtime_error("a planted error");
    if (params_["enqueue_waits"].boolean()) enqueues_held.wait(true);
    const ToyArgs args{static_cast<const ToyEntry*>(launch.entries), launch.count,
                       launch.max_items};
    launch.run(args, toy_cpu, PENSTOCK_CUDA(toy_cuda));
  }

  void report(const Result& result, Emitter& emit) const override {
    if (!gives_records(output_.kind)) return;
    const auto& toy = *reinterpret_cast<const ToyResult*>(result.data);
    DataWriter& data = emit.record();
    data.add("value", toy.value);
    if (std::cmp_equal(result.item.seq, throws_at_)) throw std::runtime_error("a planted error");
    data.add("hash", toy.hash);
    data.add("after_gap", result.after_gap);
  }

  void finish(SourceLocal* /*local*/, Emitter& emit) const override {
    if (params_["owes"].boolean()) emit.record().add("owed", true);
  }

  bool found(const std::byte* result) const noexcept override {
    return reinterpret_cast<const ToyResult*>(result)->value % 2 == 0;
  }

 private:
  Setting params_;
  bool reads_items_;
  Shape output_;
  bool is_gated_ = params_["when"].is_set();
  std::int64_t jitter_us_ = params_["jitter_us"].integer();
  std::int64_t stall_us_ = params_["stall_us"].integer();
  std::int64_t faults_at_ = params_["faults_at"].integer();
  std::int64_t throws_at_ = params_["throws_at"].integer();
};

class Tally final : public HostStage {
 public:
  Shape output() const override { return {}; }

  std::unique_ptr<SourceLocal> attach(const Setting& params,
                                      const SourceInfo& /*source*/) const override {
    auto local = std::make_unique<ToyLocal>();
    local->waits = params["waits"].boolean();
    return local;
  }

  void process(const Input& input, Emitter& emit) const override {
    if (static_cast<ToyLocal&>(*input.local).waits) tallies_held.wait(true);
    ++items_tallied;
    std::int64_t& total = static_cast<ToyLocal&>(*input.local).total;
    for (const Value record : input.records) total += record["value"].integer();
    emit.record().add("value", total);
  }

  void finish(SourceLocal* local, Emitter& emit) const override {
    emit.record().add("total", static_cast<ToyLocal&>(*local).total);
  }
};

StageType toy_type(std::string name, Kind gives) {
  std::vector<Param> params = with_gate({});
  for (const char* flag : {"state", "refuses", "enqueue_throws", "enqueue_waits", "owes"}) {
    params.push_back(Param::boolean(flag, "").preset(false));
  }
  params.push_back(Param::boolean("capturable", "").preset(true));
  // Delays of the kernel, fixed and seeded, and of the dispatcher in `prepare`.
  for (const char* number : {"delay_us", "jitter_us", "seed", "stall_us"}) {
    params.push_back(Param::integer(number, "").preset(0));
  }
  // Bytes behind the result.
  params.push_back(Param::integer("padding", "").preset(0));
  // The `seq` at which the kernel faults, and at which `report` throws.
  for (const char* seq : {"faults_at", "throws_at"}) {
    params.push_back(Param::integer(seq, "").preset(-1));
  }
  return {.name = std::move(name),
          .params = std::move(params),
          .takes = {Kind::video, Kind::samples, Kind::picture, Kind::objects, Kind::values},
          .max_inputs = 2,
          .gives = gives,
          .make = [gives](const Setting& own, std::span<const Shape> inputs) {
            return std::make_unique<Toy>(own, inputs[0].kind, gives);
          }};
}

}  // namespace

const Registry& toys() {
  static const Registry registry = [] {
    Registry made;
    made.add(toy_type("toy", Kind::objects));
    made.add(toy_type("toy_tensor", Kind::picture));
    made.add(StageType{
        .name = "tally",
        .params = {Param::boolean("waits", "").preset(false)},
        .takes = {Kind::objects, Kind::values},
        .max_inputs = 2,
        .make = [](const Setting&, std::span<const Shape>) { return std::make_unique<Tally>(); }});
    return made;
  }();
  return registry;
}

bool feed_sum(Ingest& source, std::uint32_t sum, std::uint32_t words, std::int64_t pts_ns,
              bool is_damaged) {
  Item item{.slot = source.acquire(words * sizeof(sum)), .pts_ns = pts_ns};
  item.damaged = is_damaged;
  item.read_ns = source.block() == 0 ? steady_ns() : 0;  // As after a decoder.
  const std::span memory(reinterpret_cast<std::uint32_t*>(item.slot->memory.data()), words);
  // Every word matters, so a part that is not uploaded shows.
  std::iota(memory.begin(), memory.end(), sum);
  memory.back() = sum - std::accumulate(memory.begin(), memory.end() - 1, 0U);
  item.data = item.slot->memory.data();
  item.bytes = static_cast<std::uint32_t>(memory.size_bytes());
  if (source.block() > 0) {
    item.length = words;
    return source.commit(std::move(item), kToyBlock);
  }
  return source.commit(std::move(item),
                       FrameFormat{.width = 4, .height = 4, .pixels = PixelFormat::gray});
}

std::uint32_t value_of(const Kept& record, std::string_view field) {
  return static_cast<std::uint32_t>(record.data()[field].integer());
}

}  // namespace penstock::test
