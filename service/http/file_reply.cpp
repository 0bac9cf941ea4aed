#include "service/http/file_reply.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <system_error>

#include "pipeline/api/log.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

struct Range {
  std::uint64_t first = 0;
  std::uint64_t end = 0;
};

/// Nothing unless it is one range of bytes. RFC 9110 lets a server answer any other with the whole.
std::optional<Range> range_in(std::string_view header, std::uint64_t size) {
  constexpr std::string_view kUnit = "bytes=";
  const std::size_t dash = header.find('-');
  if (!header.starts_with(kUnit) || dash == std::string_view::npos) return std::nullopt;
  const std::string_view from = header.substr(kUnit.size(), dash - kUnit.size());
  const std::string_view to = header.substr(dash + 1);
  const auto first = parse_number<std::uint64_t>(from);
  const auto last = parse_number<std::uint64_t>(to);
  if (from.empty() && last) return Range{size - std::min(size, *last), size};
  if (first && to.empty()) return Range{*first, size};
  if (!first || !last || *last < *first) return std::nullopt;
  return Range{*first, *last < size ? *last + 1 : size};
}

/// With nothing that a header would have to escape.
std::string plain_name(const std::filesystem::path& path) {
  std::string name = path.filename();
  const auto is_odd = [](unsigned char letter) {
    return letter > '~' || (std::isalnum(letter) == 0 && letter != '.' && letter != '-');
  };
  std::ranges::replace_if(name, is_odd, '_');
  return name;
}

}  // namespace

Reply file_reply(const std::filesystem::path& path, const std::string& type,
                 const std::string& range) {
  const std::string name = plain_name(path);
  // Opening a pipe would wait for its writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (const int error = errno; descriptor < 0 && error != ENOENT && error != ELOOP) {
    throw Refusal(503, concat("cannot read ", name, ": ", std::generic_category().message(error)));
  }
  auto file = std::make_unique<FileBody>(descriptor);
  struct stat facts{};
  if (descriptor < 0 || ::fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) {
    throw Refusal(404, name + " has been deleted, moved or replaced");
  }
  ::fcntl(descriptor, F_SETFL, 0);  // The server wants a descriptor that blocks.

  const auto size = static_cast<std::uint64_t>(facts.st_size);
  const std::optional<Range> asked = range_in(range, size);
  if (asked && asked->first >= asked->end) {
    throw Refusal(416, concat(name, " has ", counted(size, "byte")),
                  {{"Content-Range", concat("bytes */", size)}});
  }
  const auto [first, end] = asked.value_or(Range{0, size});
  file->offset = first;
  file->bytes = end - first;
  Reply reply{.status = asked ? 206U : 200U,
              .type = type,
              .file = std::move(file),
              .headers = {{"Accept-Ranges", "bytes"},
                          {"Content-Disposition", concat("inline; filename=\"", name, '"')}}};
  if (asked) {
    reply.headers.emplace_back("Content-Range", concat("bytes ", first, '-', end - 1, '/', size));
  }
  return reply;
}

}  // namespace penstock
