#pragma once

#include <vector>

#include "plugins/models/onnx/dims.hpp"

namespace onnx {
class GraphProto;
class ValueInfoProto;
}  // namespace onnx

namespace penstock {

/// Those that must be given. An old file also lists its weights as inputs.
std::vector<const onnx::ValueInfoProto*> fed_inputs(const onnx::GraphProto& graph);

Dims declared_dims(const onnx::ValueInfoProto& value);

/// Replaces the inputs that only describe the picture by nodes that work them out from its shape,
/// so that every provider runs a model of one input. Returns whether there were any.
///
/// `orig_target_sizes` becomes the picture's width and height, so boxes come in its pixels.
/// `pixel_mask` marks all of it, so fractions are of the whole picture.
bool work_out_picture_inputs(onnx::GraphProto& graph);

}  // namespace penstock
