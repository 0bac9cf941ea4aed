#pragma once

#include <any>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/item.hpp"
#include "pipeline/api/object.hpp"

namespace penstock {

/// What flows along an edge of the stage graph.
enum class Kind : std::uint8_t {
  video,    ///< A source's frames, of any size and format.
  picture,  ///< A tensor of fixed size on the device.
  samples,  ///< A source's raw block, or floats on the device.
  tensors,  ///< What a model gives, on the device.
  objects,  ///< Records that have `objects`.
  values,   ///< Any other records.
};

enum class Dtype : std::uint8_t { u8, f16, f32 };
enum class Layout : std::uint8_t { nchw, nhwc };
enum class Color : std::uint8_t { rgb, bgr, gray };
/// How a frame of other proportions is put in a picture.
enum class Fitting : std::uint8_t { stretch, letterbox, crop, corner };

/// One output of a model for one row: dense floats.
struct Tensor {
  std::string name;
  std::vector<std::uint32_t> dims;  ///< Without the batch.
  std::size_t offset_bytes = 0;     ///< From the start of the row.
  /// The model ends in a sigmoid or a softmax, so its numbers are scores already.
  bool is_activated = false;
  /// The largest size of a number in it for a blank input, which tells pixels from fractions.
  float blank_peak = 0;
};

/// What is known of an edge before any source is open, and is the same for all sources.
struct Shape {
  Kind kind = Kind::values;

  // Of a picture, which is dense: its rows have no padding. Tensors keep those of their picture.
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  Color color = Color::rgb;
  Dtype dtype = Dtype::u8;
  Layout layout = Layout::nchw;
  /// The first stage to read the picture may choose these; see `DeviceStage::settle_output`.
  bool is_dtype_open = false;
  bool is_layout_open = false;
  /// By channel, the elements that stand for levels of 0 and of 255.
  std::array<float, 3> black{0, 0, 0};
  std::array<float, 3> white{255, 255, 255};
  /// As the pipeline was built. It serves to check a configuration, since a source may have its
  /// own.
  Fitting fit = Fitting::stretch;

  /// Of samples: the most that a channel has in one item.
  std::uint32_t block = 0;
  /// If not 0, `block` only leaves room for resampling, and this is its measure for defaults.
  std::uint32_t usual_block = 0;

  std::vector<Tensor> tensors;
  /// Of tensors: what their stage knows of their meaning, for the stages that know its type.
  std::any meaning;
  /// Of tensors: the model was trained on pictures that were resized linearly.
  bool wants_linear = false;
  /// Of tensors, the names that the model has for its classes. Of objects, all the labels that they
  /// can have. It is empty if that is not known.
  std::vector<std::string> labels;

  /// Of objects: what they have, or may have, as in replayed records.
  ObjectParts parts;
  /// Of pictures and tensors: each row is one object of an item, as it is behind `crop`. The stage
  /// graph sets it.
  bool is_per_object = false;

  std::uint32_t channels() const { return color == Color::gray ? 1 : 3; }
  std::size_t picture_bytes() const;
};

/// What is known of an edge once a source's format is. A stage's output has that of its first
/// input, unless its `bind` says otherwise.
struct Geometry {
  /// Of the upright source picture.
  std::uint32_t source_width = 0;
  std::uint32_t source_height = 0;
  /// The part of a picture that shows the source. The rest is padding.
  std::uint32_t left = 0;
  std::uint32_t top = 0;
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  /// A pixel's corner (x, y) in the picture is at (x * scale_x + offset_x, ...) in the source.
  double scale_x = 1;
  double scale_y = 1;
  double offset_x = 0;
  double offset_y = 0;

  /// Of samples.
  BlockFormat block;
  /// A source's own samples are interleaved raw counts. A stage's are floats, a row per channel.
  bool raw = true;
  /// Of a stage's samples: how many a channel has in a whole item, or 0 if `Shape::block` says it.
  double whole_block = 0;
  /// Of samples: a filter has stopped what lies outside this band. 0 stands for no edge.
  double low_hz = 0;
  double high_hz = 0;
  /// Of samples: so many after each restart are filters' guesses at the time before it.
  std::uint32_t settling = 0;

  bool operator==(const Geometry&) const = default;
};

/// The geometry of a source's own items.
Geometry geometry_of(const Format& format);

constexpr bool gives_records(Kind kind) {
  return kind == Kind::objects || kind == Kind::values;
}

std::string_view name_of(Kind kind);
std::string_view name_of(Color color);
std::string_view name_of(Fitting fit);

/// Such as `640×360 gray u8 nchw`.
std::string describe(const Shape& shape);

}  // namespace penstock
