#include "kernels/signal/envelope.hpp"

#include "pipeline/api/registry.hpp"
#include "plugins/stages/sample_input.hpp"

namespace penstock {
namespace {

class Envelope final : public DeviceStage {
 public:
  explicit Envelope(const Shape& input) : input_(input) {}

  Shape output() const override { return input_; }

  Needs needs() const override {
    return {.entry_bytes = sizeof(kernels::BlockEntry),
            .output_bytes = kernels::float_row_bytes(input_.block)};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    auto local = std::make_unique<Local>();
    local->source = upload_one(context, layout_of(context, input_));
    give_floats(context, false);
    return local;
  }

  void prepare(Work& work) const noexcept override {
    const auto& local = static_cast<const Local&>(*work.local);
    new (work.entry) kernels::BlockEntry(entry_of(work, local.source, work.output));
  }

  void enqueue(const Launch& launch) const override {
    launch.run(
        kernels::EnvelopeArgs{rows_of<kernels::BlockEntry>(launch), static_cast<int>(input_.block)},
        kernels::envelope_cpu, PENSTOCK_CUDA(kernels::envelope_cuda));
  }

 private:
  struct Local : SourceLocal {
    const kernels::SampleLayout* source = nullptr;
  };

  Shape input_;
};

}  // namespace

void add_envelope(Registry& registry) {
  registry.add(StageType{
      .name = "envelope",
      .help = "Gives each sample's magnitude: a real signal rectified, or the length of I and Q.",
      .takes = {Kind::samples},
      .gives = Kind::samples,
      .make = [](const Setting& /*params*/, std::span<const Shape> inputs) {
        return std::make_unique<Envelope>(inputs.front());
      }});
}

}  // namespace penstock
