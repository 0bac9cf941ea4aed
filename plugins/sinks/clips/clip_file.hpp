#pragma once

#include <cstdint>
#include <filesystem>

#include "plugins/sinks/clips/backlog.hpp"

namespace penstock {

/// The file of one clip. Failures throw. Its destructor hands it to the store, finished or not.
class ClipFile {
 public:
  virtual ~ClipFile() = default;

  /// Whether it can hold the next entry of its run.
  virtual bool takes(const Backlog::Entry& /*next*/) const { return true; }
  /// Whether that entry is a good place to go on in a new file.
  virtual bool may_end_before(const Backlog::Entry& next) const = 0;
  virtual void add(const Backlog::Entry& entry, const Cadence& cadence) = 0;
  virtual void finish() {}
  /// Throws `SinkWaits` while the disk has not taken all that was added. So may the two above,
  /// which have then done nothing, and may be called again.
  virtual void catch_up() = 0;

  virtual const std::filesystem::path& path() const = 0;
  /// Of the entry that is shown last.
  virtual std::int64_t last_pts_ns() const = 0;
  /// From the first frame to the last, or the length of the samples.
  virtual std::int64_t span_ns() const = 0;
  /// The samples per channel that were lost, and have zeros in their place.
  virtual std::uint64_t missing() const { return 0; }
};

}  // namespace penstock
