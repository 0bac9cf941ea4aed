#include "tests/bench/detect/detector_io.hpp"

#include <algorithm>

#include "tests/bench/detect/detector.hpp"

namespace penstock::bench {

Setting::Table detector_picture(const Shape& picture) {
  return {{"width", std::int64_t{picture.width}},
          {"height", std::int64_t{picture.height}},
          {"fit", "letterbox"},
          {"dtype", picture.dtype == Dtype::f16 ? "f16" : "f32"},
          {"scale", 1.0 / 255}};
}

bool has_known_objects(Value objects, Point block) {
  const auto is_on_block = [&](Value object) {
    const auto edge = [&](std::size_t k) { return object["box"].at(k).number(); };
    return object["label"].text() == "0" && edge(0) < block.x && block.x < edge(2) &&
           edge(1) < block.y && block.y < edge(3);
  };
  return std::distance(objects.begin(), objects.end()) == 1 + kFixedObjects &&
         std::any_of(objects.begin(), objects.end(), is_on_block);
}

}  // namespace penstock::bench
