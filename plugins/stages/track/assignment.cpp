#include "plugins/stages/track/assignment.hpp"

#include <algorithm>
#include <functional>

namespace penstock {

void AssignmentSolver::reset(std::size_t columns) {
  offers_.clear();
  rows_.clear();
  columns_.assign(columns, {});
}

void AssignmentSolver::add_row(std::span<const Offer> offers) {
  rows_.push_back({.first = offers_.size(), .count = offers.size() + 1});
  offers_.insert(offers_.end(), offers.begin(), offers.end());
  offers_.push_back({.column = static_cast<int>(columns_.size())});
  columns_.emplace_back();

  const int end = find_free_column();
  // At these prices no row would rather have another column, so no step of a path is negative.
  for (const int column : settled_) {
    columns_[column].price += columns_[end].distance - columns_[column].distance;
  }
  for (int index = end; index != kNone;) {
    Column& column = columns_[index];
    column.row = column.via_row;
    index = std::exchange(rows_[column.row].held, {index, column.via_worth}).column;
  }
}

/// Dijkstra's search from the newest row.
int AssignmentSolver::find_free_column() {
  frontier_.clear();
  settled_.clear();
  reach_from(static_cast<int>(rows_.size()) - 1, 0);
  while (true) {
    std::ranges::pop_heap(frontier_, std::greater());
    const int index = frontier_.back().second;
    frontier_.pop_back();
    Column& column = columns_[index];
    if (column.row == kNone) return index;
    if (std::exchange(column.is_settled, true)) continue;
    settled_.push_back(index);
    reach_from(column.row, column.distance + rows_[column.row].held.worth - column.price);
  }
}

void AssignmentSolver::reach_from(int row, double distance) {
  const int newest = static_cast<int>(rows_.size()) - 1;
  for (const Offer& offer : std::span(offers_).subspan(rows_[row].first, rows_[row].count)) {
    Column& column = columns_[offer.column];
    const double through = distance + column.price - offer.worth;
    if (column.reached_for == newest && (column.is_settled || column.distance <= through)) continue;
    column.reached_for = newest;
    column.is_settled = false;
    column.distance = through;
    column.via_row = row;
    column.via_worth = offer.worth;
    frontier_.emplace_back(through, offer.column);
    std::ranges::push_heap(frontier_, std::greater());
  }
}

}  // namespace penstock
