#pragma once

#include <gst/rtsp/rtsp.h>

#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "plugins/sources/descriptor.hpp"
#include "plugins/sources/gstreamer/server.hpp"
#include "plugins/sources/rtsp/framer.hpp"

namespace penstock::rtsp {

/// The server has hung up, or a stop was requested.
struct Closed : SourceError {
  Closed() : SourceError(SourceState::unreachable, "the server closed the connection") {}
};

/// One TCP or TLS connection to an RTSP server. GStreamer's `GstRTSPConnection` will not do: it
/// reads each packet in three calls, and does not lend a client's TLS stream to be read otherwise.
/// For one thread. Sending never waits, and a stop ends any wait at once. Throws `SourceError`.
class Connection {
 public:
  using Headers = std::vector<std::pair<const char*, std::string>>;

  /// For connecting, and for each reply before the stream begins.
  static constexpr unsigned kPatienceS = 20;

  /// `server` says whom to trust.
  Connection(const std::string& url, const gst::Server& server, const std::stop_token& stop);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  /// The URL as requests name it.
  const std::string& url() const { return url_; }

  // What is sent is left out if the server has long stopped reading, and so is an empty header.
  void send_request(std::string_view method, std::string_view url, Headers headers);
  void send_ok(const Message& request);
  void send_packet(std::uint8_t channel, std::span<const std::uint8_t> bytes);

  /// The next of what has been read already.
  Unit next() { return framer_.next(); }
  /// Reads what the socket has, or waits for it. False at the deadline. Throws `Closed`.
  bool read(std::int64_t deadline_ns);

 private:
  bool has_room() const;
  void send(std::string_view bytes);
  std::size_t read_some(std::span<std::uint8_t> room) const;

  std::stop_token stop_;
  std::string url_;
  gst::Link link_;
  /// Made after connecting, for which GIO needs a descriptor of its own.
  std::optional<Waiter> waiter_;
  std::uint32_t requests_ = 0;
  Framer framer_;
};

}  // namespace penstock::rtsp
