#pragma once

#include <filesystem>
#include <string>

#include "service/http/message.hpp"

namespace penstock {

/// A regular file, or the part of it that the header `Range` asks for. It follows no link in the
/// file's place. Throws a `Refusal` if the file has gone, or the range lies outside it.
Reply file_reply(const std::filesystem::path& path, const std::string& type,
                 const std::string& range);

}  // namespace penstock
