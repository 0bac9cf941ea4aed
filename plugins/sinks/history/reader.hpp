#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/api/database.hpp"
#include "pipeline/api/history.hpp"

namespace penstock::history {

/// Answers one question of `KeepsHistory`, on the asker's thread and a connection of its own. It
/// sees the store as it was when it was made, so it must not be kept.
class Reader {
 public:
  using Filter = KeepsHistory::Filter;
  using Cursor = KeepsHistory::Cursor;

  explicit Reader(std::string path);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  KeepsHistory::Page events(const Filter& filter, const std::optional<Cursor>& after,
                            bool newest_first, std::size_t limit);
  KeepsHistory::Counts counts(const Filter& filter, std::int64_t every_s,
                              const std::vector<std::string>& by);
  KeepsHistory::Media media(const std::string& id);
  std::optional<std::string> picture(const std::string& id);

 private:
  Database database_;
  std::int64_t deadline_ns_;
};

}  // namespace penstock::history
