#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace penstock::rtsp {

/// A reply or a request from the server.
struct Message {
  int status = 0;      ///< 0 for a request.
  std::string method;  ///< Empty for a reply.
  std::vector<std::pair<std::string, std::string>> headers;
  std::string body;

  /// The values of all headers of that name, in any case.
  std::vector<std::string> all(const char* name) const;
  /// The first of them, or "".
  std::string header(const char* name) const;
};

/// An RTP or RTCP packet. Its bytes are the framer's, and last until the next call of `room`.
struct Interleaved {
  std::uint8_t channel = 0;
  std::span<const std::uint8_t> bytes;
};

/// Empty if more bytes are needed.
using Unit = std::variant<std::monostate, Message, Interleaved>;

/// Cuts the bytes from an RTSP server into messages and packets, so that the socket can be read in
/// large pieces. Bytes that are neither are skipped. For one thread.
class Framer {
 public:
  /// Where to read to. Throws `SourceError` if one message has filled the buffer.
  std::span<std::uint8_t> room();
  void add(std::size_t bytes) { end_ += bytes; }
  Unit next();

 private:
  /// Twice the largest packet.
  static constexpr std::size_t kBytes = 128 << 10;

  std::unique_ptr<std::uint8_t[]> buffer_ = std::make_unique_for_overwrite<std::uint8_t[]>(kBytes);
  std::size_t start_ = 0;
  std::size_t end_ = 0;
};

/// The number that follows the first `key` in `text`, such as `timeout=`, or else `otherwise`.
double number_after(std::string_view key, std::string_view text, double otherwise);

}  // namespace penstock::rtsp
