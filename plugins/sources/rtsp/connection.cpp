#include "plugins/sources/rtsp/connection.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/handles.hpp"

namespace penstock::rtsp {
namespace {

/// Parts of it come from the server, and none may begin a line of its own.
std::string line_of(std::string text) {
  std::erase_if(text, [](char letter) { return g_ascii_iscntrl(letter); });
  return text + "\r\n";
}

std::string text_of(const std::string& first_line, const Connection::Headers& headers) {
  std::string text = line_of(first_line);
  for (const auto& [name, value] : headers) {
    if (!value.empty()) text += line_of(concat(name, ": ", value));
  }
  return text + "\r\n";
}

}  // namespace

Connection::Connection(const std::string& url, const gst::Server& server,
                       const std::stop_token& stop)
    : stop_(stop) {
  GstRTSPUrl* parsed = nullptr;
  if (gst_rtsp_url_parse(url.c_str(), &parsed) != GST_RTSP_OK) {
    throw SourceError(SourceState::failed, "the URI is not of the form rtsp://HOST/PATH");
  }
  const std::unique_ptr<GstRTSPUrl, decltype(&gst_rtsp_url_free)> owner(parsed, gst_rtsp_url_free);
  url_ = gst::Handle<gchar>(gst_rtsp_url_get_request_uri(parsed)).get();
  guint16 port = 0;
  gst_rtsp_url_get_port(parsed, &port);
  const std::shared_ptr<GSocketConnectable> address(g_network_address_new(parsed->host, port),
                                                    g_object_unref);
  link_ = server.connect(address.get(), (parsed->transports & GST_RTSP_LOWER_TRANS_TLS) != 0,
                         kPatienceS, stop);
  if (!link_.stream) throw SourceError(SourceState::unreachable, "TLS fails: the server is silent");
  waiter_.emplace(stop);
}

Connection::~Connection() {
  // TLS says goodbye when it is closed, and would wait for room to do so.
  if (!has_room()) ::shutdown(link_.socket, SHUT_RDWR);
}

void Connection::send_request(std::string_view method, std::string_view url, Headers headers) {
  headers.insert(headers.begin(),
                 {{"CSeq", std::to_string(++requests_)}, {"User-Agent", "Penstock"}});
  send(text_of(concat(method, ' ', url, " RTSP/1.0"), headers));
}

void Connection::send_ok(const Message& request) {
  send(text_of("RTSP/1.0 200 OK",
               {{"CSeq", request.header("CSeq")}, {"Session", request.header("Session")}}));
}

void Connection::send_packet(std::uint8_t channel, std::span<const std::uint8_t> bytes) {
  std::string framed{'$', static_cast<char>(channel), static_cast<char>(bytes.size() >> 8),
                     static_cast<char>(bytes.size())};
  send(framed.append(bytes.begin(), bytes.end()));
}

bool Connection::has_room() const {
  pollfd watched{link_.socket, POLLOUT, 0};
  return ::poll(&watched, 1, 0) == 1 && watched.revents == POLLOUT;
}

/// A failure shows in a later read, after whatever the server had sent before it.
void Connection::send(std::string_view bytes) {
  if (!has_room()) return;
  const gssize sent = g_pollable_output_stream_write_nonblocking(
      G_POLLABLE_OUTPUT_STREAM(g_io_stream_get_output_stream(link_.stream.get())), bytes.data(),
      bytes.size(), nullptr, nullptr);
  if (!std::cmp_equal(sent, bytes.size())) ::shutdown(link_.socket, SHUT_RDWR);
}

bool Connection::read(std::int64_t deadline_ns) {
  const std::span<std::uint8_t> room = framer_.room();
  // TLS may hold bytes that the socket no longer shows.
  for (bool may_have_bytes = link_.has_tls;;) {
    if (stop_.stop_requested()) throw Closed();
    const std::int64_t left_ns = deadline_ns - steady_ns();
    if (left_ns <= 0) return false;
    if (!std::exchange(may_have_bytes, false) && !waiter_->wait(link_.socket, left_ns)) continue;
    if (const std::size_t bytes = read_some(room)) {
      framer_.add(bytes);
      return true;
    }
  }
}

std::size_t Connection::read_some(std::span<std::uint8_t> room) const {
  GError* raw_error = nullptr;
  const gssize bytes = g_pollable_input_stream_read_nonblocking(
      G_POLLABLE_INPUT_STREAM(g_io_stream_get_input_stream(link_.stream.get())), room.data(),
      room.size(), nullptr, &raw_error);
  const gst::Handle<GError> error(raw_error);
  if (bytes > 0) return bytes;
  if (g_error_matches(raw_error, G_IO_ERROR, G_IO_ERROR_WOULD_BLOCK)) return 0;
  // A server that closes with our last report unread resets the connection.
  if (bytes == 0 || g_error_matches(raw_error, G_TLS_ERROR, G_TLS_ERROR_EOF) ||
      g_error_matches(raw_error, G_IO_ERROR, G_IO_ERROR_CONNECTION_CLOSED)) {
    throw Closed();
  }
  throw SourceError(SourceState::unreachable,
                    concat("cannot read from the server: ", error->message));
}

}  // namespace penstock::rtsp
