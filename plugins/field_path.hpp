#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "pipeline/api/data.hpp"
#include "pipeline/api/setting.hpp"

// A field path names values in a record's `data` by keys and list indexes joined by dots, such as
// `channels.0.rms`. An element of a list that has a `name` goes by that too. `*` is any one step.
// A class of `classify` goes by its label, where a path says that. A channel's `stuck` reads as 1
// or 0.

namespace penstock {

/// Its views last for one visit.
struct Field {
  /// With no `*`, and with names in place of indexes where there are some.
  std::string_view path;
  /// For a field under `channels`, that step of the path; else empty.
  std::string_view channel;
  /// What follows the channel, or the whole path.
  std::string_view name;
  Value value;
  Value of_channel;  ///< That channel's table.
};

/// For `Param::check`.
std::string check_field_path(const Setting& path);

/// Keeps its memory from one record to the next.
class FieldFinder {
 public:
  using Visit = std::function<void(const Field&)>;

  /// Visits what `path` matches, of any type. Returns whether it led to a list that lacks the
  /// element, as `objects.0.score` does in a frame with no objects.
  bool find(Value data, std::string_view path, const Visit& visit);
  /// After that has returned true: the list's key, until the record goes.
  std::string_view lacking_list() const { return lacking_list_; }
  /// Likewise, the channel that it was in, if any.
  Value lacking_channel() const { return lacking_channel_; }

 private:
  bool walk(Value at, std::string_view rest, const Visit& visit);
  bool lack(Value list);
  /// `taken` is the length of the step in `rest`. Without a `name`, the member goes by `index`.
  bool enter(Value member, std::string_view name, std::size_t index, std::string_view rest,
             std::size_t taken, const Visit& visit);

  std::string path_;
  std::size_t channel_end_ = 0;
  Value channel_;
  std::string_view lacking_list_;
  Value lacking_channel_;
};

}  // namespace penstock
