#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace penstock {

/// A program stream is a chain of units that each state their length. libavformat searches for the
/// next whenever that is broken, without a word, so this follows it on the bytes' way there.
class PackWatch {
 public:
  explicit PackWatch(std::string_view start);

  /// As a `CellWatch`'s.
  void look_at(std::int64_t position, std::span<const std::byte> bytes);

  /// What a recorder puts before, between or behind its streams does not count.
  bool is_broken() const { return is_broken_; }
  bool ends_within_unit(std::int64_t length) const { return next_ > length; }

 private:
  /// Of the unit that `header_` begins. 0 if more of that is needed, and -1 if it begins none.
  std::int64_t unit_bytes() const;

  std::int64_t next_ = -1;  ///< The next byte of a header.
  std::string header_;
  bool is_lost_ = false;
  bool is_in_own_header_ = false;
  bool is_broken_ = false;
};

}  // namespace penstock
