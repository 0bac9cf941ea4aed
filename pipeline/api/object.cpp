#include "pipeline/api/object.hpp"

#include <array>
#include <cmath>
#include <stdexcept>

namespace penstock {

std::optional<Box> read_box(Value box) {
  constexpr double kFarthest = 1e9;
  std::array<double, 4> edges{};
  std::size_t count = 0;
  for (const Value edge : box) {
    if (count == edges.size() || !edge.is_number() || !(std::abs(edge.number()) <= kFarthest))
      return {};
    edges[count++] = edge.number();
  }
  const auto [x1, y1, x2, y2] = edges;
  if (box.type() != ValueType::list || count < edges.size() || x1 > x2 || y1 > y2) return {};
  return Box{x1, y1, x2, y2};
}

void write_box(std::string_view key, const Box& box, DataWriter& data, BoxEdges edges) {
  data.open_list(key);
  for (const double edge : {box.x1, box.y1, box.x2, box.y2}) {
    if (edges == BoxEdges::whole) {
      data.push(std::llround(edge));
    } else {
      data.push(static_cast<float>(edge));
    }
  }
  data.close();
}

ObjectParts ObjectParts::operator|(const ObjectParts& other) const {
  return {track || other.track, keypoints || other.keypoints, polygon || other.polygon,
          attributes || other.attributes, embedding || other.embedding};
}

std::string_view ObjectParts::first_lacking(const ObjectParts& wanted) const {
  if (wanted.track && !track) return "track";
  if (wanted.keypoints && !keypoints) return "keypoints";
  if (wanted.polygon && !polygon) return "polygon";
  if (wanted.attributes && !attributes) return "attributes";
  return wanted.embedding && !embedding ? "embedding" : "";
}

Value record_with_objects(std::span<const Value> records) {
  for (const Value record : records) {
    if (record["objects"].type() == ValueType::list) return record;
  }
  return {};
}

Object read_object(Value data) {
  Object object{.data = data};
  Value box;
  for (const Value member : data) {
    const std::string_view key = member.key();
    if (key == "box") {
      box = member;
    } else if (key == "label") {
      object.label = member.text();
    } else if (key == "score" && member.is_number()) {
      object.score = static_cast<float>(member.number());
    } else if (key == "track" && member.type() == ValueType::integer) {
      object.track = member.integer();
    } else if (key == "keypoints") {
      object.keypoints = member;
    } else if (key == "polygon") {
      object.polygon = member;
    } else if (key == "attributes") {
      object.attributes = member;
    } else if (key == "embedding") {
      object.embedding = member;
    }
  }
  const std::optional<Box> edges = read_box(box);
  if (!edges) {
    throw std::runtime_error(
        "an object's box must be [x1, y1, x2, y2], with x1 <= x2 and y1 <= y2");
  }
  object.box = *edges;
  return object;
}

void open_object(const Object& object, DataWriter& list, BoxEdges edges) {
  list.open_table();
  write_box("box", object.box, list, edges);
  list.add("label", object.label);
  if (object.score) list.add("score", *object.score);
  if (object.keypoints) list.add("keypoints", object.keypoints);
  if (object.polygon) list.add("polygon", object.polygon);
  if (object.attributes) list.add("attributes", object.attributes);
  if (object.embedding) list.add("embedding", object.embedding);
  if (object.track) list.add("track", *object.track);
}

void write_object(const Object& object, DataWriter& list, BoxEdges edges) {
  open_object(object, list, edges);
  list.close();
}

}  // namespace penstock
