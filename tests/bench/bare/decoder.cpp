#include "tests/bench/bare/decoder.hpp"

#include <sched.h>

#include <atomic>
#include <future>

#include "pipeline/api/log.hpp"

namespace penstock::bench {
namespace {

constexpr double kWarmUpS = 0.3;
constexpr double kMeasuredS = 2;

using MakeDecoder = std::function<std::unique_ptr<BareDecoder>()>;

/// Each decoder has a thread, and goes round the clip as fast as it can.
double frames_per_s(const Clip& clip, int decoders, const MakeDecoder& make) {
  std::atomic<int> started = 0;
  std::atomic<std::int64_t> pictures = 0;
  std::atomic<bool> is_over = false;
  const auto play = [&] {
    try {
      const std::unique_ptr<BareDecoder> decoder = make();
      for (std::size_t frame = 0; !is_over; ++frame) {
        pictures += decoder->decode(clip.frames[frame % clip.frames.size()]);
        if (frame == 1) ++started;
      }
    } catch (...) {
      is_over = true;
      throw;
    }
  };
  std::vector<std::future<void>> players;
  while (std::ssize(players) < decoders) players.push_back(std::async(std::launch::async, play));
  while (started < decoders && !is_over) sleep_s(0.01);

  sleep_s(kWarmUpS);
  const std::int64_t before = pictures;
  const std::int64_t start_ns = steady_ns();
  sleep_s(kMeasuredS);
  const double rate = static_cast<double>(pictures - before) / to_seconds(steady_ns() - start_ns);
  is_over = true;
  for (std::future<void>& player : players) player.get();
  if (rate == 0) throw std::runtime_error("the bare decoders gave no picture");
  return rate;
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace

double bare_frames_per_s(const Context& context, const Clip& clip) {
  const std::optional<int> gpu = context.device->cuda_index();
  if (!gpu) return frames_per_s(clip, usable_cores(), make_bare_libavcodec);
  const MakeDecoder make = [&] { return make_bare_nvdec(*gpu); };
  return std::max(frames_per_s(clip, 14, make), frames_per_s(clip, 28, make));
}

}  // namespace penstock::bench
