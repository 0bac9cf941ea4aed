#include "plugins/sinks/jsonl/contents.hpp"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

namespace penstock {
namespace {

/// A line of more than this is no record of ours.
constexpr std::uint64_t kMaxLineBytes = 64 << 20;

/// What follows the last line break, or the last `kMaxLineBytes` of that.
std::string read_last_line(const std::string& path, std::uint64_t size_bytes) {
  std::ifstream file(path, std::ios::binary);
  for (std::uint64_t wanted = 1024;; wanted *= 4) {
    std::string end(std::min(wanted, size_bytes), '\0');
    file.seekg(static_cast<std::streamoff>(size_bytes - end.size()));
    if (!file.read(end.data(), std::ssize(end))) return "";
    const std::size_t start = end.rfind('\n') + 1;
    if (start > 0 || end.size() == size_bytes || wanted == kMaxLineBytes) return end.substr(start);
  }
}

/// Whether `text` begins as far as it goes like a record, whose id is 16 digits and a hyphen.
bool begins_like_record(std::string_view text) {
  constexpr std::string_view kStart = R"({"id":"????????????????-)";
  return std::ranges::equal(
      text.substr(0, kStart.size()), kStart.substr(0, text.size()), [](char letter, char wanted) {
        return wanted == '?' ? std::isxdigit(static_cast<unsigned char>(letter)) != 0
                             : letter == wanted;
      });
}

}  // namespace

Contents contents_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  while (file.peek() == 0) file.ignore();
  std::string start(4096, '\0');
  file.read(start.data(), std::ssize(start));
  start.resize(start.find_last_not_of('\0') + 1);
  if (!start.empty() && begins_like_record(start)) return Contents::records;
  const bool is_text = std::ranges::all_of(start, [](unsigned char byte) { return byte >= '\t'; });
  return is_text ? Contents::text : Contents::binary;
}

LastLine LastLine::of(const std::string& path, std::uint64_t size_bytes) {
  const std::string line = read_last_line(path, size_bytes);
  // After a power cut a file may have its new size, but not yet its new contents.
  const std::string_view text(line.data(), line.find_last_not_of('\0') + 1);
  if (line.size() == kMaxLineBytes || !begins_like_record(text)) return {.is_open = true};
  if (!nlohmann::json::accept(text)) return {.torn_bytes = line.size()};
  return {.torn_bytes = line.size() - text.size(), .is_open = true};
}

}  // namespace penstock
