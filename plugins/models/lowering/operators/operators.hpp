#pragma once

#include <functional>
#include <map>
#include <string>

#include "plugins/models/lowering/lowerer.hpp"

// The lowering of each operator, by ONNX's definitions. ONNX Runtime has run the graph by then, so
// its sizes agree. One sets its node's outputs, or throws `NotLowered`.

namespace penstock::lowering {

using Operators = std::map<std::string, std::function<void(Lowerer&, const Node&)>>;

void add_arithmetic(Operators& all);
void add_convolutions(Operators& all);
void add_joins(Operators& all);
void add_lines(Operators& all);
void add_moves(Operators& all);
void add_pooling(Operators& all);
void add_products(Operators& all);
void add_resizing(Operators& all);

/// By type.
inline const Operators& operators() {
  static const Operators known = [] {
    Operators all;
    for (const auto add : {add_arithmetic, add_convolutions, add_joins, add_lines, add_moves,
                           add_pooling, add_products, add_resizing}) {
      add(all);
    }
    return all;
  }();
  return known;
}

// What several of them use.

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw NotLowered(otherwise);
}

/// The terms of an operator with one input, such as an activation. Nothing for any other.
std::optional<std::vector<kernels::Term>> terms_of(Lowerer& lowerer, const Node& node);

/// What a `BatchNormalization` multiplies each channel by, and then adds.
std::pair<std::vector<float>, std::vector<float>> normalization_of(Lowerer& lowerer,
                                                                   const Node& node);

/// Copies it if no view can have those sizes.
View reshaped(Lowerer& lowerer, const View& view, const Dims& dims);

/// The places `picks` of an axis. With `next_picks`, each is blended with that by its `share`.
View picked(Lowerer& lowerer, const View& view, int axis, const std::vector<float>& picks,
            const std::vector<float>& next_picks = {}, const std::vector<float>& shares = {});

/// Along y and x, from a node's attributes. `dims` is [image, channel, y, x], or lacks y.
std::array<kernels::Slide, 2> slides_of(const Node& node, const Dims& dims, const Dims& sizes);

/// `dims` with a y of 1, if it has none. Throws `NotLowered` for any other rank.
Dims as_pictures(Dims dims);

/// With its channels side by side, which is all that a window needs.
View channels_last(Lowerer& lowerer, const Node& node);

}  // namespace penstock::lowering
