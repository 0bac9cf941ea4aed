#include "plugins/stages/track/objects.hpp"

#include <array>
#include <cmath>
#include <stdexcept>

namespace penstock {

ObjectBox box_of(Value object) {
  constexpr double kFarthest = 1e9;
  constexpr double kThinnest = 1e-3;
  const Value box = object["box"];
  const auto is_edge = [](Value edge) {
    return edge.is_number() && std::abs(edge.number()) <= kFarthest;
  };
  if (box.type() == ValueType::list && box.size() == 4 && std::ranges::all_of(box, is_edge)) {
    std::array<double, 4> edges{};
    std::ranges::transform(box, edges.begin(), &Value::number);
    const auto [x1, y1, x2, y2] = edges;
    if (x1 <= x2 && y1 <= y2) {
      return {(x1 + x2) / 2, (y1 + y2) / 2, std::max(x2 - x1, kThinnest),
              std::max(y2 - y1, kThinnest)};
    }
  }
  throw std::runtime_error("an object's box must be [x1, y1, x2, y2], with x1 <= x2 and y1 <= y2");
}

Value record_with_objects(std::span<const Value> records) {
  for (const Value record : records) {
    if (record["objects"].type() == ValueType::list) return record;
  }
  return {};
}

}  // namespace penstock
