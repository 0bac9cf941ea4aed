#pragma once

#include <span>
#include <string>
#include <string_view>

#include "service/http/message.hpp"

namespace penstock {

struct PageFile {
  std::string_view name;
  std::string_view text;
};

/// The files in page/. The build defines it.
std::span<const PageFile> page_files();

/// Throws a `Refusal` if there is no such file.
Reply page_reply(const std::string& name);

}  // namespace penstock
