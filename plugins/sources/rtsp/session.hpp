#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "plugins/sources/rtsp/authorization.hpp"
#include "plugins/sources/rtsp/connection.hpp"
#include "plugins/sources/rtsp/description.hpp"

namespace penstock::rtsp {

/// The requests of one RTSP session with one track, which is interleaved on the same connection.
/// For one thread. Failures are `SourceError`, and hold no text that the server wrote.
class Session {
 public:
  /// The arguments outlive it. `secrets` is told of each URL that the server redirects to.
  Session(const gst::Server& server, gst::Secrets& secrets, std::stop_token stop);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  /// Sends TEARDOWN, and waits for nothing.
  ~Session();

  /// Connects, logs in, follows redirects, sets the first track of `media` up and asks for PLAY.
  void open(std::string_view media);

  // The rest is for an open session.
  const Description& description() const { return description_; }
  std::uint8_t rtp_channel() const { return rtp_channel_; }
  std::uint8_t rtcp_channel() const { return rtcp_channel_; }
  /// Of a recording whose end the server has stated. Else 0.
  double duration_s() const { return duration_s_; }

  /// The next packet that has been read already, if any. Messages on the way are dealt with. Throws
  /// `Closed` if one ends the session.
  std::optional<Interleaved> next_packet();
  /// Reads more, until the deadline at most, and keeps the session alive meanwhile. False if
  /// nothing came. Throws `Closed`.
  bool read(std::int64_t deadline_ns);
  void send_report(std::span<const std::uint8_t> rtcp);

 private:
  /// Returns false after a redirect.
  bool set_up(std::string_view media);
  bool follows_redirect(const Message& reply);
  void read_transport(const Message& reply);
  /// Sends a request and returns the reply, after logging in if that is asked for.
  Message ask(GstRTSPMethod method, const std::string& url, const Connection::Headers& headers);
  void send(GstRTSPMethod method, const std::string& url, Connection::Headers headers);
  /// Whether the reply is a 401 with a challenge, which requests will answer from now on.
  bool logs_in(const Message& reply);
  Message await_reply();
  void answer(const Message& request);
  void send_play();
  void keep_alive();
  void on_reply(const Message& reply);

  const gst::Server& server_;
  gst::Secrets& secrets_;
  std::stop_token stop_;
  gst::Login login_;  ///< With the URL of the server that we are at.
  std::optional<Connection> connection_;
  std::optional<Authorization> authorization_;

  Description description_;
  std::string id_;
  std::uint8_t rtp_channel_ = 0;
  std::uint8_t rtcp_channel_ = 1;
  double duration_s_ = 0;

  /// Until PLAY is answered. Some servers send the first packets before that.
  std::optional<std::int64_t> play_deadline_ns_;
  GstRTSPMethod keep_alive_ = GST_RTSP_OPTIONS;
  std::int64_t keep_alive_period_ns_ = 0;
  std::int64_t keep_alive_due_ns_ = 0;
  bool has_logged_in_again_ = false;  ///< For the request that is out.
};

}  // namespace penstock::rtsp
