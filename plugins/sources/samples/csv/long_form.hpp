#pragma once

#include "plugins/sources/samples/csv/layout.hpp"

namespace penstock::csv {

/// Throws `BadInput` for a table such as `time,sensor,value`, whose rows are of several sensors in
/// turn. As one channel they would have a wrong rate and a wrong spectrum.
void refuse_long_form(const Layout& layout, const TableHead& table);

}  // namespace penstock::csv
