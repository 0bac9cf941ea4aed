#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "pipeline/api/record.hpp"

namespace penstock {

/// A sink that can be asked for the events that it has kept.
///
/// Any thread may call these, from `open` to the destructor, and they never hold `write` up. They
/// throw `std::invalid_argument` for a question that cannot be answered, and `std::runtime_error`
/// if the store cannot be read. Times are microseconds since the epoch, as records show them.
class KeepsHistory {
 public:
  struct Condition {
    std::string key;                  ///< As in a sink's `where`.
    std::vector<std::string> values;  ///< Any of which will do.
    /// The same as a test of a record's `data`, for a key that the store has no index of.
    std::function<bool(Value data)> holds;
  };

  struct Filter {
    std::vector<Condition> conditions;
    bool skips_health = false;
    std::int64_t since_us = 0;
    std::int64_t until_us = std::numeric_limits<std::int64_t>::max();  ///< Itself left out.
  };

  /// An event's place in the order of time. It stays valid when the event is deleted.
  struct Cursor {
    std::int64_t time_us = 0;
    std::int64_t number = 0;
  };

  struct Clip {
    std::string source;
    std::string path;  ///< As it was announced. The file may have gone since.
  };

  struct Event {
    std::string id;
    std::string json;
  };

  struct Page {
    std::vector<Event> events;
    std::optional<Cursor> next;  ///< A short page may have one too, if the search was cut off.
  };

  struct Media {
    bool is_stored = false;  ///< Whether the event itself is.
    bool has_picture = false;
    std::vector<Clip> clips;  ///< Those of its own source first, then as they were announced.
  };

  struct Counts {
    struct Row {
      std::int64_t start_s = 0;
      std::size_t group = 0;
      std::int64_t count = 0;
    };

    /// Each has a text for each field of `by`, which is empty if its events lack the field.
    std::vector<std::vector<std::string>> groups;
    std::vector<Row> rows;  ///< By time, and then by their groups' texts. None has a count of 0.
  };

  virtual ~KeepsHistory() = default;

  virtual Page events(const Filter& filter, const std::optional<Cursor>& after, bool newest_first,
                      std::size_t limit) const = 0;
  /// Intervals start at multiples of `every_s`. `by` has names such as `source` and `zone`.
  virtual Counts counts(const Filter& filter, std::int64_t every_s,
                        const std::vector<std::string>& by) const = 0;
  /// One for each id.
  virtual std::vector<Media> media(const std::vector<std::string>& ids) const = 0;
  /// A JPEG file, or nothing.
  virtual std::optional<std::string> picture(const std::string& id) const = 0;
};

}  // namespace penstock
