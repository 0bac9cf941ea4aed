#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "plugins/models/fitted_model.hpp"
#include "plugins/models/lowering/network.hpp"
#include "plugins/models/onnx/graph.hpp"

namespace penstock {

/// A model as a network, as far as its operators are lowered, and the *rest* of its graph for ONNX
/// Runtime. Making one needs no device.
class LoweredModel {
 public:
  /// `fitted` outlives it. Throws `ModelError`.
  LoweredModel(const FittedModel& fitted, bool in_halves);

  const FittedModel& fitted() const { return fitted_; }
  const lowering::Network& network() const { return network_; }
  /// Of the model's input, in each of the network's groups. Even a model whose batch is fixed runs
  /// many groups at once.
  std::size_t group_rows() const { return std::max<std::size_t>(fitted_.fixed_batch(), 1); }
  std::size_t groups_for(std::size_t rows) const { return (rows - 1) / group_rows() + 1; }
  /// The network takes a picture with its channels side by side and padded, or samples as the model
  /// does.
  const lowering::Buffer& input() const { return network_.buffers.front(); }
  /// The network's outputs, for one group. With no rest, they are the model's.
  const std::vector<Cut>& cuts() const { return cuts_; }
  bool has_rest() const { return has_rest_; }
  bool has_layers() const;
  /// Whether the rest takes any number of groups at once, and not only one.
  bool rest_takes_batches() const { return takes_batches_; }

  /// As a model, whose inputs are the cuts.
  std::string rest(std::size_t groups) const;
  Dims cut_dims(std::size_t cut, std::size_t groups) const;
  /// The whole as a model, whose outputs are the cuts.
  std::string up_to_cuts() const { return graph_->before(cuts_); }

  /// How it was divided, for the log.
  const std::string& summary() const { return summary_; }

 private:
  struct Division;

  Division divide(std::size_t rows, bool in_halves) const;
  void learn_batches(bool in_halves);

  const FittedModel& fitted_;
  std::unique_ptr<const OnnxGraph> graph_;  ///< Kept only for a rest.
  lowering::Network network_;
  std::vector<Cut> cuts_;
  bool has_rest_ = false;
  std::vector<int> rest_nodes_;
  /// What the rest asks of the sizes of lowered tensors, for one group; and for each group more.
  std::map<std::string, Constant> sizes_;
  std::map<std::string, Dims> growth_;
  bool takes_batches_ = false;
  std::string summary_;
};

}  // namespace penstock
