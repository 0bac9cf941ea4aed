#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace penstock {

/// Replaces `${NAME}` and `$$`. What a variable holds is not searched again. No complaint quotes
/// the text, which may be a secret.
std::string replace_variables(std::string_view text, std::vector<std::string>& complaints);

}  // namespace penstock
