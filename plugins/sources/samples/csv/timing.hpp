#pragma once

#include <optional>
#include <span>
#include <string>

#include "plugins/sources/samples/csv/layout.hpp"
#include "plugins/sources/samples/csv/row_clock.hpp"

namespace penstock::csv {

/// A table's rate, settled from its times, its settings and the source's `rate_hz`, in that order.
struct Timing {
  /// `times` are those of the first rows, or none if the table has none. Throws `BadInput`.
  static Timing of(const Layout& layout, std::span<const double> times,
                   std::optional<double> given_hz);

  double rate_hz = 0;              ///< 0 if only `rate_hz` can tell.
  std::optional<Spacing> spacing;  ///< If the times can show gaps.
  std::string warning;             ///< What had to be assumed, if anything.
};

}  // namespace penstock::csv
