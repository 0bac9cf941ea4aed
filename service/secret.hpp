#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace penstock {

inline constexpr std::size_t kSecretDigits = 48;

/// `kSecretDigits` hexadecimal digits from the kernel's random source.
std::string make_secret();

/// Its time depends on the length of what was sent, and on nothing else. An empty `secret` matches
/// nothing.
bool is_secret(std::string_view sent, std::string_view secret);

}  // namespace penstock
