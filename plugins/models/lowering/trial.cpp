#include "plugins/models/lowering/trial.hpp"

#include <list>

#include "plugins/models/runtime/bound_model.hpp"
#include "plugins/stages/views.hpp"

namespace penstock::lowering {
namespace {

constexpr std::size_t kGroups = 2;

std::vector<std::byte> padded(const LoweredModel& model, const std::vector<std::byte>& pictures) {
  const Feed& feed = model.fitted().feed();
  std::vector<kernels::InferEntry> entries(pictures.size() / feed.row_bytes());
  for (std::size_t row = 0; row < entries.size(); ++row) {
    entries[row].input = &pictures[row * feed.row_bytes()];
  }
  const auto count = static_cast<std::uint32_t>(entries.size());
  std::vector<std::byte> bytes(kGroups * model.input().elements() * model.input().number_bytes());
  kernels::pad_cpu({{entries.data(), &count, count},
                    picture_of(feed.given()),
                    model.input().is_half,
                    bytes.data()});
  return bytes;
}

}  // namespace

Trial::Trial(const LoweredModel& model, unsigned attempt) : model_(model), expected_(kGroups) {
  const FittedModel& fitted = model.fitted();
  const std::size_t rows = model.group_rows();
  input_ = trial_input(fitted, kGroups * rows, attempt);
  const Model reference = model.has_rest() ? Model(model.up_to_cuts(), 1) : fitted.model();
  // A rest takes the groups' cuts one after another for those of a batch, so that is checked too.
  const std::size_t at_once = model.rest_takes_batches() ? kGroups : 1;
  for (std::size_t first = 0; first < kGroups; first += at_once) {
    std::byte* input = &input_[first * input_.size() / kGroups];
    for (const Floats& cut : outputs_of(reference, input, fitted.feed().dims(at_once * rows))) {
      const std::size_t each = cut.size() / at_once;
      for (std::size_t k = 0; k < at_once; ++k) {
        expected_[first + k].emplace_back(cut.data() + k * each, cut.data() + (k + 1) * each);
      }
    }
  }
  if (model.has_rest() && attempt == 0) check_rest();
  if (fitted.feed().picture_layout()) input_ = padded(model, input_);
}

void Trial::check_rest() {
  const FittedModel& fitted = model_.fitted();
  const std::size_t groups = model_.rest_takes_batches() ? kGroups : 1;
  const std::size_t rows = groups * model_.group_rows();
  std::vector<Floats> cuts(model_.cuts().size());
  std::vector<std::byte*> inputs;
  for (Floats& cut : cuts) {
    for (const std::vector<Floats>& group : std::span(expected_).first(groups)) {
      cut.insert(cut.end(), group[inputs.size()].begin(), group[inputs.size()].end());
    }
    inputs.push_back(reinterpret_cast<std::byte*>(cut.data()));
  }
  std::list<std::vector<std::byte>> memory;
  const ModelBuffers buffers(fitted, rows, false,
                             [&](std::size_t bytes) { return memory.emplace_back(bytes).data(); });
  BoundModel(fitted, rows, buffers, std::nullopt, &model_).run(inputs);
  const std::vector<Floats> whole =
      outputs_of(fitted.model(), input_.data(), fitted.feed().dims(rows));
  for (std::size_t k = 0; k < whole.size(); ++k) {
    const Model::Port& port = fitted.model().outputs()[k];
    Floats got(count_of(fitted.output_dims(k, rows)));
    kernels::to_floats(buffers.outputs[k], port.number, got);
    if (const std::string fault = difference(got, whole[k]).text; !fault.empty()) {
      throw ModelError(concat("once it is divided, its output \"", port.name, "\" ", fault));
    }
  }
}

Difference Trial::difference_in(const Ends& got, std::size_t end) const {
  Difference found;
  for (std::size_t cut = 0; cut < got.at(end).size(); ++cut) {
    found.add(model_.cuts()[cut].name, difference(got[end][cut], expected_[end].at(cut)));
  }
  return found;
}

std::string Trials::fault_of(const Runner& run) {
  std::vector<Trial::Ends> got{run(made_.front())};  // By attempt.
  for (std::size_t end = 0; end < got.front().size(); ++end) {
    std::string fault = lasting_difference([&](unsigned attempt) {
      if (attempt == made_.size()) made_.emplace_back(model_, attempt);
      if (attempt == got.size()) got.push_back(run(made_[attempt]));
      return made_[attempt].difference_in(got[attempt], end);
    });
    if (!fault.empty()) return fault;
  }
  return "";
}

}  // namespace penstock::lowering
