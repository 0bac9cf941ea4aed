// An urgent stream of small items beside a flood of video, in one process and in two.

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <system_error>

#include "tests/bench/benchmarks.hpp"
#include "tests/bench/harness/scene.hpp"
#include "tests/bench/small_jobs/stages.hpp"

namespace penstock::bench {
namespace {

constexpr std::uint32_t kFloodSources = 16;
constexpr double kUrgentPerS = 2000;
constexpr double kSeconds = 0.5;
constexpr double kSettleS = 0.1;

/// This program again, in `flood_on_request`. Each side sends one number at a time.
class OtherProcess {
 public:
  explicit OtherProcess(const std::string& device) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw std::system_error(errno, std::generic_category(), "socketpair");
    }
    socket_ = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    std::array arguments{"penstock-bench", "--flood-on-request", "--device", device.c_str(),
                         static_cast<const char*>(nullptr)};
    const int error = posix_spawn(&child_, "/proc/self/exe", &actions, nullptr,
                                  const_cast<char**>(arguments.data()), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error != 0) throw std::system_error(error, std::generic_category(), "starting a process");
  }
  OtherProcess(const OtherProcess&) = delete;
  OtherProcess& operator=(const OtherProcess&) = delete;
  ~OtherProcess() {
    close(socket_);
    waitpid(child_, nullptr, 0);
  }

  /// Sends a request and waits for its answer.
  double ask(double request) const {
    double answer = 0;
    if (send(socket_, &request, sizeof request, MSG_NOSIGNAL) < 0 ||
        recv(socket_, &answer, sizeof answer, 0) <= 0) {
      throw std::runtime_error("the other process ended");
    }
    return answer;
  }

 private:
  int socket_ = -1;
  pid_t child_ = 0;
};

constexpr double kStart = 0;
constexpr double kStop = -1;

/// The same three requests drive a flood in this process and in the other.
double obey(Load& flood, double request) {
  if (request > 0) return flood.watch(request)["items_per_s"];
  if (request == kStop) {
    flood.stop();
  } else {
    flood.start();
    sleep_s(kSettleS);
  }
  return 0;
}

/// Latencies are pooled over the repeats, so that one bad repeat shows in the 99th percentile.
Figures beside(Load& urgent, const std::function<double(double)>& flood,
               std::vector<double>& latencies_us) {
  flood(kStart);
  urgent.start(kUrgentPerS);
  const double flood_rate = flood(kSeconds);
  urgent.end_feeding();
  flood(kStop);
  urgent.stop();
  latencies_us.insert(latencies_us.end(), urgent.latencies_us().begin(),
                      urgent.latencies_us().end());
  return {{"flood_items_per_s", flood_rate}};
}

}  // namespace

Figures priority(const Context& context) {
  const OtherProcess other(context.device->id());
  const Inputs scene = make_scene(context, MemoryKind::pinned, kFloodSources);
  const Jobs jobs(context, chain_workload(), Lengths::equal, 64);
  Solo solo(context, motion_load(scene, {.name = "flood", .priority = Priority::low}));
  Load& flood = solo.load;
  Load urgent(jobs.context(), solo.runtime,
              jobs.load(1, {.name = "urgent", .priority = Priority::high}));
  urgent.run(kSettleS, kUrgentPerS);

  const auto with_no_flood = [](double request) {
    if (request > 0) sleep_s(request);
    return 0.0;
  };
  const auto in_this_process = [&](double request) { return obey(flood, request); };
  const auto in_another = [&](double request) { return other.ask(request); };
  std::map<std::string, std::vector<double>> latencies_us;  // By the prefix of their figures.
  auto medians = interleave(
      context,
      {{"flood", [&] { return flood.run(kSeconds); }},
       {"urgent", [&] { return beside(urgent, with_no_flood, latencies_us["alone."]); }},
       {"one", [&] { return beside(urgent, in_this_process, latencies_us[""]); }},
       {"two", [&] { return beside(urgent, in_another, latencies_us["two_processes."]); }}});

  const double alone = medians["flood"]["items_per_s"];
  Figures figures{{"flood_ratio", medians["one"]["flood_items_per_s"] / alone},
                  {"alone.flood_items_per_s", alone},
                  {"two_processes.flood_ratio", medians["two"]["flood_items_per_s"] / alone}};
  for (const auto& [prefix, values] : latencies_us) {
    figures[prefix + "p50_us"] = quantile(values, 0.5);
    figures[prefix + "p99_us"] = quantile(values, 0.99);
  }
  return figures;
}

void flood_on_request(const Context& context) {
  const Inputs scene = make_scene(context, MemoryKind::pinned, kFloodSources);
  Solo solo(context, motion_load(scene, {.priority = Priority::low}));
  double request = 0;
  while (recv(STDIN_FILENO, &request, sizeof request, 0) > 0) {
    const double answer = obey(solo.load, request);
    send(STDIN_FILENO, &answer, sizeof answer, MSG_NOSIGNAL);
  }
}

}  // namespace penstock::bench
