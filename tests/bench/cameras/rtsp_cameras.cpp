#include "tests/bench/cameras/rtsp_cameras.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>
#include <ctime>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock::bench {
namespace {

/// As cameras do, so that a packet fits an Ethernet frame.
constexpr std::size_t kPayloadBytes = 1400;
constexpr std::int64_t kLongWaitNs = 600 * kNsPerSecond;

/// By RFC 6184: a unit that is too large goes in fragments.
std::vector<std::string> payloads_of(std::string_view frame) {
  constexpr std::string_view kStart("\0\0\1", 3);
  std::vector<std::string> payloads;
  for (std::size_t at = frame.find(kStart); at != std::string_view::npos;) {
    const std::size_t begin = at + kStart.size();
    at = frame.find(kStart, begin);
    std::string_view unit = frame.substr(begin, at - begin);
    unit = unit.substr(0, unit.find_last_not_of('\0') + 1);
    if (unit.size() <= kPayloadBytes) payloads.emplace_back(unit);
    for (std::size_t from = 1; unit.size() > kPayloadBytes && from < unit.size();
         from += kPayloadBytes) {
      const int ends = (from == 1 ? 0x80 : 0) | (from + kPayloadBytes >= unit.size() ? 0x40 : 0);
      payloads.push_back(concat(static_cast<char>((unit[0] & 0xe0) | 28),
                                static_cast<char>((unit[0] & 0x1f) | ends),
                                unit.substr(from, kPayloadBytes)));
    }
  }
  return payloads;
}

void append_number(std::string& bytes, std::uint64_t number, int width) {
  while (width-- > 0) bytes += static_cast<char>(number >> (8 * width));
}

/// False if the client has gone.
bool send_all(const Descriptor& client, std::string_view bytes) {
  return std::cmp_equal(send(client.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
}

/// Agrees to each request, up to PLAY.
bool open_session(const Descriptor& client, const Waiter& waiter) {
  const std::string tracks =
      "v=0\r\ns=scene\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\n"
      "a=rtpmap:96 H264/90000\r\na=control:video\r\n";
  std::string request;
  while (waiter.wait(client, kLongWaitNs)) {
    std::array<char, 4096> piece{};
    const ssize_t bytes = recv(client.get(), piece.data(), piece.size(), 0);
    if (bytes <= 0) break;
    if (!request.append(piece.data(), bytes).ends_with("\r\n\r\n")) continue;
    const std::string body = request.starts_with("DESCRIBE") ? tracks : "";
    send_all(client, concat("RTSP/1.0 200 OK\r\nCSeq: ",
                            std::stoi(request.substr(request.find("CSeq:") + 5)),
                            "\r\nPublic: DESCRIBE, SETUP, PLAY\r\nSession: 1;timeout=600\r\n"
                            "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
                            "Content-Type: application/sdp\r\nContent-Length: ",
                            body.size(), "\r\n\r\n", body));
    if (std::exchange(request, {}).starts_with("PLAY")) return true;
  }
  return false;
}

}  // namespace

RtspCameras::RtspCameras(const std::vector<CodedFrame>& clip, std::size_t count) {
  for (const CodedFrame& frame : clip) payloads_.push_back(payloads_of(frame));
  for (std::size_t index = 0; index < count; ++index) {
    Camera& camera = cameras_.emplace_back();
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    const int listener = camera.listener.get();
    if (bind(listener, generic, size) != 0 || listen(listener, 1) != 0 ||
        getsockname(listener, generic, &size) != 0) {
      throw system_failure(SourceState::failed, "listen on loopback");
    }
    camera.port = ntohs(address.sin_port);
    camera.thread =
        std::jthread([this, &camera](const std::stop_token& stop) { serve(camera, stop); });
  }
}

void RtspCameras::serve(Camera& camera, const std::stop_token& stop) const {
  const Waiter waiter(stop);
  if (!waiter.wait(camera.listener, kLongWaitNs)) return;
  const Descriptor client(accept4(camera.listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept");
  const std::stop_callback unblock(stop, [&client] { shutdown(client.get(), SHUT_RDWR); });
  const int on = 1;
  setsockopt(client.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (!open_session(client, waiter)) return;

  camera.start_ns = steady_ns();
  std::uint64_t packets = 0;
  std::string bytes;
  for (std::int64_t frame = 0;; ++frame) {
    const std::vector<std::string>& payloads = payloads_[frame % payloads_.size()];
    bytes.clear();
    for (const std::string& payload : payloads) {
      append_number(bytes, '$' << 8, 2);
      append_number(bytes, 12 + payload.size(), 2);
      append_number(bytes, 0x8000 | 96 | (&payload == &payloads.back() ? 0x80 : 0), 2);
      append_number(bytes, packets++, 2);
      append_number(bytes, frame * 90'000 / kClipFps, 4);
      append_number(bytes, camera.port, 4);
      bytes += payload;
    }
    std::this_thread::sleep_for(std::chrono::nanoseconds(camera.due_ns(frame) - steady_ns()));
    if (!send_all(client, bytes)) return;
  }
}

std::int64_t RtspCameras::Camera::due_ns(std::int64_t frame) const {
  return start_ns + frame * kNsPerSecond / kClipFps;
}

std::string RtspCameras::uri(std::size_t camera) const {
  return concat("rtsp://127.0.0.1:", cameras_.at(camera).port, "/scene");
}

double RtspCameras::cpu_s() {
  double seconds = 0;
  for (Camera& camera : cameras_) {
    clockid_t clock{};
    timespec time{};
    if (pthread_getcpuclockid(camera.thread.native_handle(), &clock) != 0) continue;
    clock_gettime(clock, &time);
    seconds += static_cast<double>(time.tv_sec) + to_seconds(time.tv_nsec);
  }
  return seconds;
}

}  // namespace penstock::bench
