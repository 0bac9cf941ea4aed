#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "pipeline/api/data.hpp"

namespace penstock {

/// In pixels of the upright source picture.
struct Box {
  double width() const { return x2 - x1; }
  double height() const { return y2 - y1; }

  double x1 = 0;
  double y1 = 0;
  double x2 = 0;
  double y2 = 0;
};

/// Something that was found in a picture. It is a view, and lasts as long as what it was read from.
struct Object {
  Box box;
  std::string_view label;
  std::optional<float> score;
  std::optional<std::int64_t> track;
  Value keypoints;   ///< A list of [x, y, score].
  Value polygon;     ///< A list of [x, y].
  Value attributes;  ///< By stage name, a table of `label` and `score`, or a list of those.
  Value embedding;   ///< Of length 1; see `Value::read_floats`.
  /// Its whole table, if it was read from a record. A replayed object may have other members too.
  Value data;
};

/// What objects may have beside a box, a label and a score. A stage type declares which of these it
/// reads and which it adds, and the stage graph checks that they meet.
struct ObjectParts {
  static constexpr ObjectParts all() { return {true, true, true, true, true}; }

  ObjectParts operator|(const ObjectParts& other) const;
  bool operator==(const ObjectParts&) const = default;
  bool any() const { return *this != ObjectParts(); }
  /// The name of the first of `wanted` that is not among these, or "".
  std::string_view first_lacking(const ObjectParts& wanted) const;

  bool track = false;
  bool keypoints = false;
  bool polygon = false;
  bool attributes = false;
  bool embedding = false;
};

/// The first record that has `objects`, or none. A replayed item may have others beside it.
Value record_with_objects(std::span<const Value> records);

/// Nothing unless it is [x1, y1, x2, y2] in order, which a replayed one may not be.
std::optional<Box> read_box(Value box);
/// Reads one of a record's `objects`. Throws if it has no proper box.
Object read_object(Value data);

/// Whether the edges of a box are written as integers.
enum class BoxEdges : std::uint8_t { real, whole };

/// Appends an object that a stage has found to an open list.
void write_object(const Object& object, DataWriter& list, BoxEdges edges = BoxEdges::real);
/// The same, but its table stays open for more members.
void open_object(const Object& object, DataWriter& list, BoxEdges edges = BoxEdges::real);

void write_box(std::string_view key, const Box& box, DataWriter& data,
               BoxEdges edges = BoxEdges::real);

}  // namespace penstock
