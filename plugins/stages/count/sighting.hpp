#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "pipeline/api/object.hpp"

namespace penstock {

/// What an event says of its object. It is a copy, since a `leave` may come long after.
class Sighting {
 public:
  void note(const Object& object) {
    box_ = object.box;
    score_ = object.score;
    const Value speed = object.data["speed_m_s"];
    speed_m_s_ =
        speed.is_number() ? std::optional(static_cast<float>(speed.number())) : std::nullopt;
    const auto bytes = object.attributes.bytes();
    attributes_.assign(bytes.begin(), bytes.end());
  }

  void write(DataWriter& event) const {
    write_box("box", box_, event);
    if (score_) event.add("score", *score_);
    if (!attributes_.empty()) event.add("attributes", Value(attributes_.data()));
    if (speed_m_s_) event.add("speed_m_s", *speed_m_s_);
  }

 private:
  Box box_;
  std::optional<float> score_;
  std::optional<float> speed_m_s_;
  std::vector<std::byte> attributes_;
};

}  // namespace penstock
