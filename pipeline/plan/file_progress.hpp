#pragma once

#include <cstdint>
#include <string>

namespace penstock {

/// How far one sink has got with one file's records.
struct SinkMark {
  /// It has every record whose `number` is below this.
  std::uint64_t from = 0;
  /// Whether it has no other. If not, it was about to write the record `from`, and may have gone
  /// on.
  bool is_exact = true;
};

/// One reading of a file, as the runtime sees it. A file that was stopped or has grown is read
/// again from its start, its records get the same ids, and each sink leaves out those that it has.
/// The source's owner implements this, and any thread may call it.
class FileProgress {
 public:
  virtual ~FileProgress() = default;

  /// The first half of the file's ids, set before its first item. 0 if it was never opened.
  virtual std::uint64_t series() const = 0;

  /// Whether a later reading goes on where this one is stopped. The stages then close nothing at a
  /// stop, since an unbroken reading would not have.
  virtual bool has_sequel() const = 0;
  /// Whether items are refused, because what a source commits on its way out, such as part of a
  /// block, would differ from the item that the sequel gives.
  virtual bool is_cut_off() const = 0;
  /// Whether its last state gives no record, because it was skipped or is read again at once.
  virtual bool ends_silently() const = 0;

  // The sinks' threads. Both may wait for a disk, and throw.
  virtual SinkMark mark_of(const std::string& sink) const = 0;
  virtual void save(const std::string& sink, SinkMark mark) = 0;

  /// The pipeline has the first hold, and each sink gets one with the last records. The file is
  /// done if all let go with `is_whole`. No later reading begins until they have let go.
  virtual void hold() = 0;
  virtual void release(bool is_whole) = 0;
};

}  // namespace penstock
