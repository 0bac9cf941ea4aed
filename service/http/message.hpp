#pragma once

#include <unistd.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

// What the server and the routes pass to each other.

namespace penstock {

using Pairs = std::vector<std::pair<std::string, std::string>>;

struct Request {
  std::string method;
  std::string path;  ///< Decoded, as is the query.
  Pairs query;
  std::string host;
  std::string authorization;
  Pairs cookies;
  std::string range;
  std::string body;
};

/// A body with no end in sight. Its connection's thread reads it.
class BodyStream {
 public:
  virtual ~BodyStream() = default;

  /// Empty after a short wait in which nothing came. Null at the end.
  virtual std::optional<std::string> next() = 0;
};

/// Part of an open file, which is closed with this unless the server has taken it over.
struct FileBody {
  explicit FileBody(int its_descriptor) : descriptor(its_descriptor) {}
  FileBody(const FileBody&) = delete;
  FileBody& operator=(const FileBody&) = delete;
  ~FileBody() {
    if (descriptor >= 0) ::close(descriptor);
  }

  int descriptor;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

struct Reply {
  unsigned status = 200;
  std::string type = "text/plain; charset=utf-8";
  std::string body;
  std::unique_ptr<BodyStream> stream;  ///< In place of `body`.
  std::unique_ptr<FileBody> file;      ///< Likewise.
  Pairs headers;
};

inline Reply line_reply(unsigned status, const std::string& line, Pairs headers = {}) {
  return {.status = status, .body = line + "\n", .headers = std::move(headers)};
}

/// Thrown to answer with one line of text.
class Refusal : public std::runtime_error {
 public:
  Refusal(unsigned its_status, const std::string& line, Pairs its_headers = {})
      : std::runtime_error(line), status(its_status), headers(std::move(its_headers)) {}

  unsigned status;
  Pairs headers;
};

}  // namespace penstock
