#include "tests/bench/rtsp/cameras.hpp"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <cmath>
#include <ctime>
#include <map>
#include <numbers>
#include <queue>
#include <thread>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "tests/bench/harness/loopback.hpp"
#include "tests/bench/rtsp/connection.hpp"

namespace penstock::bench {
namespace {

constexpr std::size_t kCamerasPerThread = 50;
constexpr std::size_t kMostThreads = 4;
constexpr std::int64_t kNsPerMs = 1'000'000;

void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

/// One port, and the thread that serves its connections.
class RtspCameras::Server {
 public:
  explicit Server(RtspCameras& owner) : owner_(owner), port_(bind_to_loopback(listener_)) {
    if (listen(listener_.get(), SOMAXCONN) != 0)
      throw system_failure(SourceState::failed, "listen on loopback");
    watch(listener_.get(), EPOLLIN, kListener);
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }

  int port() const { return port_; }
  std::int64_t take_worst_delay_ns() { return worst_delay_ns_.exchange(0); }

  double cpu_s() {
    clockid_t clock{};
    timespec time{};
    if (pthread_getcpuclockid(thread_.native_handle(), &clock) == 0) clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + to_seconds(time.tv_nsec);
  }

 private:
  /// Connections are numbered from 1. No number is used twice, so a `Due` may outlive its own.
  static constexpr std::uint64_t kListener = 0;

  struct Due {
    bool operator<(const Due& other) const { return time_ns > other.time_ns; }

    std::int64_t time_ns;
    std::uint64_t connection;
    std::size_t camera;
    std::int64_t frame;
  };

  void watch(int socket, std::uint32_t events, std::uint64_t number) {
    epoll_event event{.events = events, .data = {.u64 = number}};
    epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket, &event);
  }

  void run(const std::stop_token& stop) {
    std::array<epoll_event, 256> events{};
    while (!stop.stop_requested()) {
      const int ready = epoll_wait(epoll_.get(), events.data(), events.size(), wait_ms());
      for (int k = 0; k < ready; ++k) {
        const std::uint64_t number = events[k].data.u64;
        number == kListener ? accept_all() : serve(number);
      }
      send_due_frames();
    }
  }

  /// Until the next frame, and short enough to notice a stop.
  int wait_ms() const {
    constexpr std::int64_t kMostMs = 50;
    if (due_.empty()) return kMostMs;
    const std::int64_t ms = (due_.top().time_ns - steady_ns() + kNsPerMs - 1) / kNsPerMs;
    return static_cast<int>(std::clamp<std::int64_t>(ms, 0, kMostMs));
  }

  void accept_all() {
    int socket = 0;
    while ((socket = accept4(listener_.get(), nullptr, nullptr, kSocketFlags)) >= 0) {
      connections_.try_emplace(++accepted_, socket);
      watch(socket, EPOLLIN | EPOLLOUT | EPOLLET, accepted_);
    }
  }

  void serve(std::uint64_t number) {
    RtspConnection& connection = connections_.at(number);
    const bool was_playing = connection.playing().has_value();
    const bool is_open = connection.serve();
    const std::optional<std::size_t> camera = connection.playing();
    if (!is_open || camera >= owner_.cameras_.size()) {
      connections_.erase(number);
    } else if (camera && !was_playing) {
      schedule(number, *camera, owner_.begin_playing(*camera));
    }
  }

  void schedule(std::uint64_t connection, std::size_t camera, std::int64_t frame) {
    due_.push({owner_.due_ns(camera, frame), connection, camera, frame});
  }

  void send_due_frames() {
    for (const std::int64_t now_ns = steady_ns(); !due_.empty() && due_.top().time_ns <= now_ns;) {
      const Due due = due_.top();
      due_.pop();
      const auto found = connections_.find(due.connection);
      if (found == connections_.end() || !found->second.playing()) continue;
      const std::int64_t delay_ns = steady_ns() - due.time_ns;
      if (delay_ns > worst_delay_ns_) worst_delay_ns_ = delay_ns;
      if (found->second.send_frame(owner_.frames_, due.frame)) {
        schedule(due.connection, due.camera, due.frame + 1);
      } else {
        connections_.erase(found);
      }
    }
  }

  static constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

  RtspCameras& owner_;
  Descriptor listener_{socket(AF_INET, SOCK_STREAM | kSocketFlags, 0), "open a socket"};
  Descriptor epoll_{epoll_create1(EPOLL_CLOEXEC), "wait for sockets"};
  int port_;
  std::atomic<std::int64_t> worst_delay_ns_ = 0;

  // Only the thread uses these.
  std::uint64_t accepted_ = 0;
  std::map<std::uint64_t, RtspConnection> connections_;
  std::priority_queue<Due> due_;

  std::jthread thread_;
};

RtspCameras::RtspCameras(const Clip& clip, std::size_t count, Start start)
    : frames_(clip), fps_(clip.fps), start_(start), cameras_(count) {
  raise_descriptor_limit();
  const std::int64_t now_ns = steady_ns();
  const double loop_s = static_cast<double>(clip.frames.size()) / clip.fps;
  for (std::size_t camera = 0; camera < count; ++camera) {
    // Steps of the golden ratio spread any number of cameras evenly, over groups and over frames.
    const double phase = std::fmod(static_cast<double>(camera + 1) * std::numbers::phi, 1);
    cameras_[camera].origin_ns = now_ns - to_ns(phase * loop_s);
  }
  while (servers_.size() < std::min(kMostThreads, 1 + count / kCamerasPerThread))
    servers_.push_back(std::make_unique<Server>(*this));
}

RtspCameras::~RtspCameras() = default;

std::int64_t RtspCameras::begin_playing(std::size_t camera) {
  const std::int64_t now_ns = steady_ns();
  const bool is_first = cameras_[camera].plays++ == 0;
  if (is_first && start_ == Start::on_request) cameras_[camera].origin_ns = now_ns;
  const std::int64_t frame = frame_from(camera, now_ns);
  if (is_first) cameras_[camera].first_sent = frame;
  return frame;
}

std::string RtspCameras::uri(std::size_t camera) const {
  return concat("rtsp://127.0.0.1:", servers_[camera % servers_.size()]->port(), "/camera/",
                camera);
}

std::int64_t RtspCameras::due_ns(std::size_t camera, std::int64_t frame) const {
  return cameras_[camera].origin_ns + frame * kNsPerSecond / fps_;
}

std::int64_t RtspCameras::frame_from(std::size_t camera, std::int64_t time_ns) const {
  return std::llround(std::ceil(to_seconds(time_ns - cameras_[camera].origin_ns) * fps_));
}

std::optional<std::int64_t> RtspCameras::first_sent(std::size_t camera) const {
  const std::int64_t frame = cameras_[camera].first_sent;
  return frame < 0 ? std::nullopt : std::optional(frame);
}

std::int64_t RtspCameras::take_worst_delay_ns() {
  std::int64_t worst_ns = 0;
  for (const auto& server : servers_) worst_ns = std::max(worst_ns, server->take_worst_delay_ns());
  return worst_ns;
}

double RtspCameras::cpu_s() const {
  double seconds = 0;
  for (const auto& server : servers_) seconds += server->cpu_s();
  return seconds;
}

}  // namespace penstock::bench
