#include "tests/bench/small_jobs/stages.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "pipeline/api/log.hpp"

namespace penstock::bench {
namespace {

/// So many different contents go round. It shares no factor with any number of lanes, so a stale
/// output does not pass for the right one.
constexpr std::size_t kContents = 7;
constexpr float kLongJob = 16;

/// Two for each content: the length is part of the input, and so of the answer.
std::size_t variant_of(std::size_t input, Lengths lengths) {
  const bool is_long = lengths == Lengths::uneven && (input * 2'654'435'761U >> 16) % 8 == 0;
  return 2 * (input % kContents) + (is_long ? 1 : 0);
}

std::vector<float> make_input(const Workload& workload, std::size_t variant) {
  std::vector<float> values(workload.input_bytes() / sizeof(float));
  std::mt19937 random(variant / 2);
  std::uniform_real_distribution<float> uniform(0, 1);
  for (float& value : values) value = uniform(random);
  values[0] = variant % 2 == 1 ? kLongJob : 1;
  return values;
}

std::vector<float> answer_for(const Workload& workload, std::vector<float> values) {
  for (const auto& stage : workload.stages) {
    for (const Op op : stage) {
      std::vector<float> next;
      next.reserve(workload.output_bytes() / sizeof(float));
      for (int y = 0; y < workload.side; ++y) {
        for (int x = 0; x < workload.side; ++x) {
          next.push_back(element(op, values.data(), workload.side, x, y));
        }
      }
      values = std::move(next);
    }
  }
  return values;
}

class JobStage final : public DeviceStage {
 public:
  JobStage(const Jobs& jobs, std::size_t stage, std::size_t sources)
      : jobs_(jobs),
        stage_(stage),
        is_last_(stage + 1 == jobs.workload().stages.size()),
        slots_(jobs.inputs().count() / sources) {}

  Shape output() const override { return {.kind = is_last_ ? Kind::values : Kind::picture}; }

  Needs needs() const override {
    const std::size_t bytes = jobs_.workload().output_bytes();
    return {.entry_bytes = sizeof(JobEntry),
            .output_bytes = is_last_ ? 0 : bytes,
            .scratch_bytes = bytes,
            .result_bytes = is_last_ ? bytes : 0};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    auto local = std::make_unique<Local>();
    local->first_input = std::stoul(context.source.name) * slots_;
    return local;
  }

  void prepare(Work& work) const noexcept override {
    *static_cast<JobEntry*>(work.entry) = {
        .item = reinterpret_cast<const float*>(work.inputs[0]),
        .in = reinterpret_cast<const float*>(work.inputs[stage_ == 0 ? 0 : 1]),
        .spare = reinterpret_cast<float*>(work.scratch),
        .out = reinterpret_cast<float*>(is_last_ ? work.result : work.output)};
  }

  void enqueue(const Launch& launch) const override {
    jobs_.workload().launch_stage(stage_, static_cast<const JobEntry*>(launch.entries),
                                  launch.count, launch.max_items, launch.cuda_stream());
  }

  void report(const Result& result, Emitter& emit) const override {
    const std::uint64_t seq = result.item.seq;
    const std::size_t input = static_cast<const Local*>(result.local)->first_input + seq % slots_;
    emit.record().add("is_right", jobs_.is_right(input, reinterpret_cast<const float*>(result.data),
                                                 seq / slots_));
  }

 private:
  struct Local : SourceLocal {
    std::size_t first_input = 0;
  };

  const Jobs& jobs_;
  std::size_t stage_;
  bool is_last_;
  std::size_t slots_;
};

}  // namespace

void Workload::launch_stage(std::size_t stage, const JobEntry* entries, const std::uint32_t* count,
                            std::uint32_t max_items, CUstream_st* stream) const {
  const std::vector<Op>& ops = stages[stage];
  for (std::size_t k = 0; k < ops.size(); ++k) {
    launch_op(ops[k], {entries, count, max_items, side, k == 0, (ops.size() - k) % 2 == 1}, stream);
  }
}

Workload chain_workload() {
  const auto affine = [](std::size_t kernels) { return std::vector(kernels, Op::affine); };
  return {"chain", 64, {affine(5), affine(5), affine(4)}};
}

std::vector<Workload> all_workloads() {
  return {chain_workload(),
          {"sobel", 128, {{Op::blur}, {Op::sobel, Op::squash}}},
          {"gemm", 128, {{Op::gemm}}},
          {"stencil", 512, {std::vector(8, Op::stencil)}}};
}

Jobs::Jobs(const Context& context, Workload workload, Lengths lengths, std::size_t inputs)
    : workload_(std::move(workload)), lengths_(lengths), context_(context) {
  std::vector<std::vector<float>> variants;
  for (std::size_t variant = 0; variant < 2 * kContents; ++variant) {
    variants.push_back(make_input(workload_, variant));
    answers_.push_back(answer_for(workload_, variants.back()));
  }
  inputs_ = std::make_unique<Inputs>(
      context, MemoryKind::pinned, inputs, workload_.input_bytes(),
      [&](std::size_t input, std::span<std::byte> memory) {
        std::memcpy(memory.data(), variants[variant_of(input, lengths)].data(), memory.size());
      });
  context_.registry.add(
      StageType{.name = "job",
                .params = {Param::integer("stage", ""), Param::integer("sources", "")},
                .takes = {Kind::video, Kind::samples, Kind::picture},
                .max_inputs = 2,
                .make = [this](const Setting& params, std::span<const Shape>) {
                  return std::make_unique<JobStage>(*this, params["stage"].integer(),
                                                    params["sources"].integer());
                }});
}

bool Jobs::is_right(std::size_t input, const float* output, std::uint64_t turn) const {
  const std::vector<float>& answer = answers_[variant_of(input, lengths_)];
  const std::size_t index = turn * 1031 & (answer.size() - 1);
  return std::abs(output[index] - answer[index]) <= 1e-4F * (1 + std::abs(answer[index]));
}

LoadSpec Jobs::load(std::uint32_t sources, PipelineOptions options) const {
  LoadSpec spec{.inputs = inputs_.get(), .sources = sources, .options = std::move(options)};
  const auto side = static_cast<std::uint32_t>(workload_.side);
  if (workload_.name == "chain") {
    spec.block = side * side;
    spec.format = BlockFormat{.rate_hz = 48'000};
  } else {
    spec.format = FrameFormat{.width = side, .height = side, .pixels = PixelFormat::rgbx};
  }
  for (int stage = 0; stage < std::ssize(workload_.stages); ++stage) {
    auto& entry = spec.stages.emplace_back(
        test::StageEntry{"job",
                         {{"stage", stage}, {"sources", std::int64_t{sources}}},
                         concat("job", stage),
                         {"source"}});
    if (stage > 0) entry.inputs.push_back(concat("job", stage - 1));
  }
  spec.is_right = [](const Record& record, std::size_t) {
    return record.data["is_right"].boolean();
  };
  return spec;
}

}  // namespace penstock::bench
