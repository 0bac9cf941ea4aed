#include "service/http/page.hpp"

#include <algorithm>

namespace penstock {
namespace {

/// Nothing comes from elsewhere, nothing inline runs, and no text can be turned into markup.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

const char* type_of(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/javascript; charset=utf-8";
}

}  // namespace

Reply page_reply(const std::string& name) {
  const std::span<const PageFile> files = page_files();
  const auto file = std::ranges::find(files, name, &PageFile::name);
  if (file == files.end()) throw Refusal(404, "the page has no such file");
  return {.type = type_of(name),
          .body = std::string(file->text),
          .headers = {{"Content-Security-Policy", kPolicy}}};
}

}  // namespace penstock
