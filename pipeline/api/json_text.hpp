#pragma once

#include <cstddef>
#include <string_view>

// JSON's texts and reals. Each function writes at `at`, where the caller has made room, and returns
// the end of what it has written. It may have scribbled on the rest of that room.

namespace penstock::json {

/// The room that any number needs.
inline constexpr std::size_t kNumberBytes = 32;
/// The room that each byte of a text needs, beside the two quotes.
inline constexpr std::size_t kBytesPerByte = 6;

/// Each stretch of bytes that is not UTF-8 becomes U+FFFD.
char* put_quoted(char* at, std::string_view text);

// The shortest text that reads back as `value`, as `std::to_chars` gives it, but always with a
// point or an exponent, so that a field never changes its type. NaN and infinity become null.
char* put_real(char* at, float value);
char* put_real(char* at, double value);

}  // namespace penstock::json
