#pragma once

#include <span>
#include <string>
#include <string_view>

#include "pipeline/api/fields.hpp"

// Follows paths through declared fields, as conditions and rules follow them through records.

namespace penstock {

/// The forms that a record can have.
using Forms = std::span<const Fields* const>;

/// `path` is keys, indexes and `*`.
bool can_equal(const Fields& form, std::string_view path, const Setting& wanted);
/// The complaint, given that none of `forms` can.
std::string why_never_equal(Forms forms, std::string_view path, const Setting& wanted);

/// `path` is a field path, which may also hold `*`, the names of elements, and names with dots.
bool can_be_number(const Fields& form, std::string_view path);
/// The complaint, given that none of `forms` can.
std::string why_no_number(Forms forms, std::string_view path);

/// The end of a complaint: the name that is near `unknown`, or else `lead` and some that are known.
std::string offer(std::string_view unknown, std::span<const std::string> known,
                  std::string_view lead);

}  // namespace penstock
