#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "plugins/stages/track/objects.hpp"

namespace penstock {

/// Finds objects so fast that their boxes do not meet from one item to the next. Two such boxes say
/// nothing of whether they belong together, since a neighbour's may be nearer. Three at an even
/// pace on a straight line do. So it keeps the boxes that no confirmed track had in the last two
/// items.
class FlightFinder {
 public:
  /// The two earlier boxes of an object.
  struct Flight {
    ObjectBox first;
    ObjectBox second;
    double step_s = 0;  ///< From the second to now.
  };

  void begin_item(std::int64_t pts_ns);
  /// The two boxes that lead most evenly to `seen`, if any do. They are then used up.
  std::optional<Flight> take_flight_to(const ObjectBox& seen);
  /// Keeps a box of this item.
  void keep(const ObjectBox& box);

 private:
  struct Loose {
    std::int64_t pts_ns = 0;
    std::vector<ObjectBox> boxes;
  };

  Loose first_;
  Loose second_;
  Loose now_;
};

}  // namespace penstock
