#include "tests/bench/rtsp/connection.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "pipeline/api/log.hpp"

namespace penstock::bench {
namespace {

/// A camera hangs up on a client that is this far behind, beyond what the sockets hold.
constexpr std::size_t kMostUnsentBytes = std::size_t{4} << 20;

constexpr std::string_view kTracks =
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=scene\r\nc=IN IP4 0.0.0.0\r\nt=0 0\r\n"
    "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\n"
    "a=control:video\r\n";

/// 0 if the text has no such label.
std::size_t number_after(const std::string& text, const char* label) {
  const char* found = strcasestr(text.c_str(), label);
  return found ? std::strtoul(found + std::strlen(label), nullptr, 10) : 0;
}

}  // namespace

RtspConnection::RtspConnection(int socket) : socket_(socket, "accept a connection") {
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

bool RtspConnection::serve() {
  std::array<char, 4096> piece{};
  ssize_t bytes = 0;
  while ((bytes = recv(socket_.get(), piece.data(), piece.size(), 0)) > 0)
    received_.append(piece.data(), bytes);
  if (bytes == 0 || errno != EAGAIN) return false;
  while (const std::size_t size = message_bytes()) {
    // The client's RTCP reports begin with a dollar sign, and need no answer.
    if (received_[0] != '$') answer(received_.substr(0, size));
    received_.erase(0, size);
  }
  return flush();
}

std::size_t RtspConnection::message_bytes() const {
  if (received_.size() < 4) return 0;
  std::size_t size = 0;
  if (received_[0] == '$') {
    size =
        4 + 256 * static_cast<std::uint8_t>(received_[2]) + static_cast<std::uint8_t>(received_[3]);
  } else if (const std::size_t end = received_.find("\r\n\r\n"); end != std::string::npos) {
    size = end + 4 + number_after(received_.substr(0, end), "\nContent-Length:");
  }
  return size <= received_.size() ? size : 0;
}

void RtspConnection::answer(const std::string& request) {
  unsent_ += concat("RTSP/1.0 200 OK\r\nCSeq: ", number_after(request, "\nCSeq:"), "\r\n");
  if (request.starts_with("OPTIONS")) {
    unsent_ += "Public: OPTIONS, DESCRIBE, SETUP, PLAY, GET_PARAMETER, TEARDOWN\r\n\r\n";
  } else if (request.starts_with("DESCRIBE")) {
    unsent_ += concat("Content-Type: application/sdp\r\nContent-Length: ", kTracks.size(),
                      "\r\n\r\n", kTracks);
  } else if (request.starts_with("SETUP")) {
    unsent_ += "Session: 1;timeout=600\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n";
  } else {
    unsent_ += "Session: 1\r\n\r\n";
  }
  if (request.starts_with("PLAY")) {
    playing_ = number_after(request, "/camera/");
    sender_.id = static_cast<std::uint32_t>(*playing_ + 1);
  }
  if (request.starts_with("TEARDOWN")) playing_.reset();
}

bool RtspConnection::send_frame(const RtpFrames& frames, std::int64_t frame) {
  frames.append(frame, sender_, unsent_);
  return flush() && unsent_.size() <= kMostUnsentBytes;
}

bool RtspConnection::flush() {
  while (!unsent_.empty()) {
    const ssize_t bytes = send(socket_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
    if (bytes < 0) return errno == EAGAIN;
    unsent_.erase(0, bytes);
  }
  return true;
}

}  // namespace penstock::bench
