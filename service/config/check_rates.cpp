#include "service/config/check_rates.hpp"

#include "pipeline/api/log.hpp"
#include "service/config/record_fields.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

class DryBindContext final : public BindContext {
 public:
  using BindContext::BindContext;

 private:
  const void* upload_bytes(std::span<const std::byte> /*bytes*/) override { return nullptr; }
};

/// What the pipeline's stages have against samples of this format.
std::vector<std::string> complaints_about(const BlockFormat& samples, const SourceDraft& source,
                                          const StageGraph& graph) {
  std::vector<std::string> complaints;
  const Format format = samples;
  const SourceInfo info{.name = source.config.name};
  const auto& nodes = graph.nodes;
  std::vector<std::optional<Geometry>> outputs(nodes.size());
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const StageGraph::Node& node = nodes[index];
    if (!node.on_device || !node.type->binds_unopened) continue;
    const int from = node.inputs.front();
    const auto input = from == StageGraph::kSource ? geometry_of(format) : outputs[from];
    if (!input) continue;
    const Setting params = params_for(node, &source.config);
    DryBindContext context(params, info, format, *input);
    try {
      node.on_device->bind(context);
      outputs[index] = context.output;
    } catch (const std::length_error&) {
      continue;  // A number of channels that does not fit fails its source alone, under `run`.
    } catch (const std::exception& error) {
      complaints.push_back(
          concat("does not suit the stage ", in_quotes(node.name), ": ", error.what()));
    }
  }
  return complaints;
}

}  // namespace

void check_rates(Reading& reading, const SourceDraft& source, const PipelineDraft& pipeline) {
  if (!pipeline.graph || !source.type || !source.type->stated_format) return;
  std::optional<BlockFormat> stated = source.type->stated_format(source.config.params);
  if (!stated) return;
  if (stated->channels == 0) {
    // Only the rate is known, so what would suit complex samples is not refused either.
    stated->channels = 1;
    BlockFormat complex = *stated;
    complex.samples = SampleFormat::cf32le;
    if (complaints_about(complex, source, *pipeline.graph).empty()) return;
  }
  for (const std::string& complaint : complaints_about(*stated, source, *pipeline.graph)) {
    reading.refuse(source.table, "sources." + source.config.name, complaint);
  }
}

}  // namespace penstock
