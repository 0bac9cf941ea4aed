#include "tests/bench/bare/decoder.hpp"

#include <atomic>
#include <future>

#include "pipeline/api/log.hpp"
#include "plugins/media/pool/cores.hpp"

namespace penstock::bench {
namespace {

constexpr double kWarmUpS = 0.3;

}  // namespace

double pictures_per_s(const std::vector<std::string>& frames, const BareTrial& trial,
                      const MakeDecoder& make) {
  std::atomic<int> started = 0;
  std::atomic<std::int64_t> pictures = 0;
  std::atomic<bool> is_over = false;
  const auto play = [&] {
    try {
      const std::unique_ptr<BareDecoder> decoder = make();
      for (std::size_t frame = 0; !is_over; ++frame) {
        pictures += decoder->decode(frames[frame % frames.size()]);
        if (frame == trial.batch) ++started;
      }
    } catch (...) {
      is_over = true;
      throw;
    }
  };
  std::vector<std::future<void>> players;
  while (std::ssize(players) < trial.decoders)
    players.push_back(std::async(std::launch::async, play));
  while (started < trial.decoders && !is_over) sleep_s(0.01);

  sleep_s(kWarmUpS);
  const std::int64_t before = pictures;
  const std::int64_t start_ns = steady_ns();
  sleep_s(trial.seconds);
  const double rate = static_cast<double>(pictures - before) / to_seconds(steady_ns() - start_ns);
  is_over = true;
  for (std::future<void>& player : players) player.get();
  if (rate == 0) throw std::runtime_error("the bare decoders gave no picture");
  return rate;
}

double bare_frames_per_s(const Context& context, const Clip& clip) {
  const std::optional<int> gpu = context.device->cuda_index();
  if (!gpu)
    return pictures_per_s(clip.frames, {static_cast<int>(media::usable_cores())},
                          [] { return make_bare_libavcodec("h264"); });
  const MakeDecoder make = [&] { return make_bare_nvdec(*gpu); };
  return std::max(pictures_per_s(clip.frames, {14}, make), pictures_per_s(clip.frames, {28}, make));
}

}  // namespace penstock::bench
