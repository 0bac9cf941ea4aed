#include "plugins/sources/samples/csv/long_form.hpp"

#include <algorithm>
#include <cctype>
#include <set>

#include "pipeline/api/log.hpp"
#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/csv/words.hpp"

namespace penstock::csv {
namespace {

/// How a column's cells, taken as names of sensors, go on from row to row.
struct Keys {
  Keys(const Layout& layout, const TableHead& table, std::size_t column) {
    std::set<std::string_view> at_time;
    const HeadRow* last = nullptr;
    for (const HeadRow& row : table.body()) {
      const std::string_view key = row.cell(column);
      if (row.pattern != table.pattern || key.empty()) continue;
      const auto is_as_last = [&](std::size_t each) {
        return last && row.cell(each) == last->cell(each);
      };
      const auto& time = layout.time;
      const bool shares_time = time && is_as_last(time->column) &&
                               (!time->fraction || is_as_last(time->fraction->column));
      if (!shares_time) at_time.clear();
      ++rows;
      turns += last && !is_as_last(column) ? 1 : 0;
      sharing += shares_time ? 1 : 0;
      clashes += at_time.insert(key).second ? 0 : 1;
      most_at_time = std::max(most_at_time, at_time.size());
      all.insert(key);
      are_words &= std::isalpha(static_cast<unsigned char>(key.front())) != 0;
      are_whole &= key.find_first_not_of("0123456789") == std::string_view::npos;
      last = &row;
    }
  }

  bool recur() const { return all.size() > 1 && 3 * all.size() <= rows; }
  bool take_turns() const { return 4 * turns >= rows; }
  /// Whether each comes once among the rows that share a time.
  bool part_times() const {
    return sharing > 2 && 10 * clashes <= sharing && all.size() <= 2 * most_at_time;
  }

  std::set<std::string_view> all;
  std::size_t rows = 0;
  std::size_t turns = 0;
  std::size_t sharing = 0;  ///< Rows with the time of the one before.
  std::size_t clashes = 0;  ///< Those of them whose key that time already had.
  std::size_t most_at_time = 0;
  bool are_words = true;
  bool are_whole = true;
};

}  // namespace

void refuse_long_form(const Layout& layout, const TableHead& table) {
  for (std::size_t column = 0; column < layout.names.size(); ++column) {
    const Label name(layout.names[column]);
    const bool is_number = table.holds_values(column);
    if (is_number && (!name.may_be_key() || layout.channels == std::vector{column})) continue;
    const Keys keys(layout, table, column);
    if (!keys.recur() || (is_number && !keys.are_whole)) continue;
    // Numbers under `sensor` may be its readings, and words under `state` may change at each row.
    const bool is_named = is_number ? name.is_key() : name.may_be_key();
    if (!(is_named && keys.take_turns()) &&
        !(keys.part_times() && (keys.are_words || name.may_be_key()))) {
      continue;
    }
    throw BadInput(concat("has rows of several sensors in turn, by column ", layout.name_of(column),
                          " (", csv::quoted(*keys.all.begin()), ", ",
                          csv::quoted(*std::next(keys.all.begin())),
                          keys.all.size() > 2 ? ", …" : "", "); save a column or a file for each"));
  }
}

}  // namespace penstock::csv
