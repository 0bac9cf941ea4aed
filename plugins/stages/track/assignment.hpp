#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace penstock {

/// Pairs rows with columns, each once at most, for the greatest total worth. It adds a row at a
/// time by the shortest augmenting path, over the offered pairs only, so rows that do not compete
/// cost nothing extra. It keeps its memory from one problem to the next.
class AssignmentSolver {
 public:
  static constexpr int kNone = -1;

  struct Offer {
    int column = 0;
    double worth = 0;  ///< Staying single is worth 0.
  };

  void reset(std::size_t columns);
  /// Rows are numbered as they are added. Earlier ones may change their columns.
  void add_row(std::span<const Offer> offers);
  int row_of(int column) const { return columns_[column].row; }

 private:
  struct Row {
    std::size_t first = 0;  ///< In `offers_`.
    std::size_t count = 0;
    Offer held{kNone};
  };

  struct Column {
    int row = kNone;
    double price = 0;
    // Of the search for the row `reached_for`.
    int reached_for = kNone;
    bool is_settled = false;
    double distance = 0;
    int via_row = kNone;
    double via_worth = 0;
  };

  void reach_from(int row, double distance);
  int find_free_column();

  std::vector<Offer> offers_;
  std::vector<Row> rows_;
  std::vector<Column> columns_;  ///< The real ones, then one for each row to stay single in.
  std::vector<std::pair<double, int>> frontier_;  ///< A heap of distances and columns.
  std::vector<int> settled_;
};

}  // namespace penstock
