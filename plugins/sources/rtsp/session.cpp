#include "plugins/sources/rtsp/session.hpp"

#include <algorithm>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock::rtsp {
namespace {

constexpr int kMaxRedirects = 5;
constexpr double kDefaultTimeoutS = 60;
constexpr std::int64_t kPatienceNs = Connection::kPatienceS * kNsPerSecond;

bool is_ok(const Message& reply) {
  return reply.status / 100 == 2;
}

SourceError refusal_of(GstRTSPMethod method, const Message& reply) {
  const char* meaning = gst_rtsp_status_as_text(static_cast<GstRTSPStatusCode>(reply.status));
  const std::string status = concat(meaning ? meaning : "Status", " (", reply.status, ")");
  if (reply.status == GST_RTSP_STS_UNAUTHORIZED || reply.status == GST_RTSP_STS_FORBIDDEN) {
    return {SourceState::unauthorized,
            "access was refused; check username and password: " + status};
  }
  const bool wants_udp = reply.status == GST_RTSP_STS_UNSUPPORTED_TRANSPORT;
  return {SourceState::unreachable,
          concat("the server answers ", gst_rtsp_method_as_text(method), " with ", status,
                 wants_udp ? "; try transport = \"udp\"" : "")};
}

SourceError no_answer() {
  return {SourceState::unreachable,
          concat("the server does not answer within ", Connection::kPatienceS, " s")};
}

/// In lower case, and as `Connection` will connect to it. Empty unless the URL is RTSP's.
std::string host_of(const std::string& url) {
  GstRTSPUrl* parsed = nullptr;
  if (gst_rtsp_url_parse(url.c_str(), &parsed) != GST_RTSP_OK) return "";
  const gst::Handle<gchar> host(g_ascii_strdown(parsed->host, -1));
  gst_rtsp_url_free(parsed);
  return host.get();
}

/// Of a range such as `npt=2-12.5`, or 0 if it has no end.
double length_s_of(std::string_view range) {
  if (!range.starts_with("npt") || range.find(':') != std::string_view::npos) return 0;
  return std::clamp(number_after("-", range, 0) - number_after("=", range, 0), 0.0, 1e9);
}

}  // namespace

Session::Session(const gst::Server& server, gst::Secrets& secrets, std::stop_token stop)
    : server_(server), secrets_(secrets), stop_(std::move(stop)), login_(server.login()) {}

Session::~Session() {
  if (connection_ && !id_.empty()) send(GST_RTSP_TEARDOWN, description_.session_url, {});
}

void Session::open(std::string_view media) {
  for (int redirects = 0; !set_up(media); ++redirects) {
    if (redirects == kMaxRedirects) {
      throw SourceError(SourceState::unreachable, "the server redirects again and again");
    }
  }
  send_play();
}

bool Session::set_up(std::string_view media) {
  connection_.emplace(login_.url, server_, stop_);
  const std::string url = connection_->url();
  // A server may well play without knowing OPTIONS.
  Message reply = ask(GST_RTSP_OPTIONS, url, {});
  if (follows_redirect(reply)) return false;
  if (reply.status == GST_RTSP_STS_UNAUTHORIZED) throw refusal_of(GST_RTSP_OPTIONS, reply);
  for (const std::string& methods : reply.all("Public")) {
    if (methods.find("GET_PARAMETER") != std::string::npos) keep_alive_ = GST_RTSP_GET_PARAMETER;
  }

  reply = ask(GST_RTSP_DESCRIBE, url, {{"Accept", "application/sdp"}});
  if (follows_redirect(reply)) return false;
  if (!is_ok(reply)) throw refusal_of(GST_RTSP_DESCRIBE, reply);
  description_ = read_description(reply, url, media);

  for (const std::string& track : description_.track_urls) {
    reply = ask(GST_RTSP_SETUP, track, {{"Transport", "RTP/AVP/TCP;unicast;interleaved=0-1"}});
    if (reply.status < GST_RTSP_STS_BAD_REQUEST) break;
  }
  if (follows_redirect(reply)) return false;
  if (!is_ok(reply)) throw refusal_of(GST_RTSP_SETUP, reply);
  read_transport(reply);
  return true;
}

bool Session::follows_redirect(const Message& reply) {
  if (reply.status / 100 != 3 || reply.header("Location").empty()) return false;
  const std::string location = resolve(login_.url, reply.header("Location"));
  secrets_.add_url(location);
  gst::Login next = gst::split_login(location);
  const std::string host = host_of(next.url);
  if (host.empty()) {
    throw SourceError(SourceState::unreachable, "the server redirects to a URI that is not RTSP");
  }
  const bool loses_tls =
      gst::protocol_of(login_.url)->has_tls && !gst::protocol_of(next.url)->has_tls;
  if (next.username.empty() && host == host_of(login_.url) && !loses_tls) {
    next.username = login_.username;
    next.password = login_.password;
  }
  login_ = std::move(next);
  authorization_.reset();
  keep_alive_ = GST_RTSP_OPTIONS;
  return true;
}

void Session::read_transport(const Message& reply) {
  const std::string session = reply.header("Session");
  id_ = session.substr(0, session.find_first_of("; "));
  // Some state a timeout that they do not keep to, so a long one is not relied on.
  const double timeout_s = number_after("timeout=", session, 0);
  keep_alive_period_ns_ =
      to_ns((timeout_s > 0 ? std::clamp(timeout_s, 1.0, kDefaultTimeoutS) : kDefaultTimeoutS) / 2);

  const std::string transport = reply.header("Transport");
  const std::size_t at = transport.find("interleaved=");
  if (at == std::string::npos) return;
  const std::string channels = transport.substr(at, transport.find(';', at) - at);
  const double rtp = std::min(number_after("=", channels, 0), 255.0);
  rtp_channel_ = static_cast<std::uint8_t>(rtp);
  rtcp_channel_ = static_cast<std::uint8_t>(std::min(number_after("-", channels, rtp + 1), 255.0));
}

void Session::send(GstRTSPMethod method, const std::string& url, Connection::Headers headers) {
  const char* name = gst_rtsp_method_as_text(method);
  headers.emplace_back("Session", id_);
  if (authorization_) headers.emplace_back("Authorization", authorization_->header(name, url));
  connection_->send_request(name, url, std::move(headers));
}

bool Session::logs_in(const Message& reply) {
  if (reply.status != GST_RTSP_STS_UNAUTHORIZED) return false;
  authorization_ = Authorization::from(reply, login_);
  return authorization_.has_value();
}

Message Session::ask(GstRTSPMethod method, const std::string& url,
                     const Connection::Headers& headers) {
  bool has_reconnected = false;
  for (int logins = 0;;) {
    Message reply;
    try {
      send(method, url, headers);
      reply = await_reply();
    } catch (const Closed&) {
      // Some servers hang up after each reply until there is a session, or after a 401.
      const bool is_first = method == GST_RTSP_OPTIONS && logins == 0;
      if (is_first || stop_.stop_requested() || std::exchange(has_reconnected, true)) throw;
      connection_.emplace(login_.url, server_, stop_);
      continue;
    }
    // A camera locks its user out after a few wrong logins, so a second needs a reason: a nonce
    // that has gone stale, or that was the last connection's.
    if (!logs_in(reply)) return reply;
    if (++logins > (authorization_->follows_stale_nonce() || has_reconnected ? 2 : 1)) return reply;
  }
}

Message Session::await_reply() {
  const std::int64_t deadline_ns = steady_ns() + kPatienceNs;
  for (;;) {
    Unit unit = connection_->next();
    if (auto* message = std::get_if<Message>(&unit)) {
      if (message->status >= GST_RTSP_STS_OK) return std::move(*message);
      if (message->status == 0) answer(*message);
    } else if (std::holds_alternative<std::monostate>(unit) && !connection_->read(deadline_ns)) {
      throw no_answer();
    }
  }
}

void Session::answer(const Message& request) {
  connection_->send_ok(request);
  // The next connection learns where the stream has gone.
  if (request.method == "TEARDOWN" || request.method == "REDIRECT") throw Closed();
}

void Session::send_play() {
  const bool is_now = description_.range.starts_with("npt=now");
  send(GST_RTSP_PLAY, description_.session_url, {{"Range", is_now ? "npt=now-" : "npt=0-"}});
  play_deadline_ns_ = steady_ns() + kPatienceNs;
  keep_alive_due_ns_ = steady_ns() + keep_alive_period_ns_;
}

void Session::keep_alive() {
  keep_alive_due_ns_ = steady_ns() + keep_alive_period_ns_;
  send(keep_alive_, description_.session_url, {});
}

void Session::on_reply(const Message& reply) {
  if (reply.status < GST_RTSP_STS_OK) return;
  const bool had_logged_in_again = std::exchange(has_logged_in_again_, false);
  if (!had_logged_in_again && logs_in(reply)) {
    has_logged_in_again_ = true;
    return play_deadline_ns_ ? send_play() : keep_alive();
  }
  if (std::exchange(play_deadline_ns_, std::nullopt)) {
    if (!is_ok(reply)) throw refusal_of(GST_RTSP_PLAY, reply);
    const std::string range = reply.header("Range");
    duration_s_ = length_s_of(range.empty() ? description_.range : range);
  } else if (!is_ok(reply) && keep_alive_ == GST_RTSP_GET_PARAMETER) {
    // It offers what it does not do. Whether the session lives on, only the stream will tell.
    keep_alive_ = GST_RTSP_OPTIONS;
    keep_alive();
  }
}

std::optional<Interleaved> Session::next_packet() {
  for (;;) {
    const Unit unit = connection_->next();
    if (const auto* packet = std::get_if<Interleaved>(&unit)) {
      // A stream that flows needs no word that it will.
      if (play_deadline_ns_) play_deadline_ns_ = steady_ns() + kPatienceNs;
      return *packet;
    }
    const auto* message = std::get_if<Message>(&unit);
    if (!message) return std::nullopt;
    message->status == 0 ? answer(*message) : on_reply(*message);
  }
}

bool Session::read(std::int64_t deadline_ns) {
  for (;;) {
    const std::int64_t now_ns = steady_ns();
    if (play_deadline_ns_ && now_ns >= *play_deadline_ns_) throw no_answer();
    if (now_ns >= keep_alive_due_ns_) keep_alive();
    if (now_ns >= deadline_ns) return false;
    const std::int64_t wake_ns =
        std::min({deadline_ns, keep_alive_due_ns_, play_deadline_ns_.value_or(deadline_ns)});
    if (connection_->read(wake_ns)) return true;
  }
}

void Session::send_report(std::span<const std::uint8_t> rtcp) {
  connection_->send_packet(rtcp_channel_, rtcp);
}

}  // namespace penstock::rtsp
