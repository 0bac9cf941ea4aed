#include "tests/bench/bare/jpeg.hpp"

#include <iostream>
#include <set>

#include "pipeline/api/log.hpp"
#include "plugins/media/pool/cores.hpp"
#include "tests/bench/bare/nvjpeg.hpp"

namespace penstock::bench {
namespace {

#ifdef PENSTOCK_WITH_NVJPEG

constexpr double kTrialS = 1;
constexpr double kBestTrialS = 3;
/// Stands for the number of engines on a GPU that has none. The largest batch is then one for which
/// nvJPEG also does the Huffman decoding on the GPU.
constexpr std::size_t kStepWithoutEngines = 8;
/// Pictures in flight for each engine. A batch counts when it ends, so more would blur the rate.
constexpr std::size_t kMostInFlight = 32;

/// A batch that is a multiple of the engines leaves none of them idle at its end.
std::vector<BareTrial> trials_for(std::size_t engines) {
  const std::size_t step = engines > 0 ? engines : kStepWithoutEngines;
  std::vector<BareTrial> trials;
  for (const std::size_t batch : std::set<std::size_t>{1, step, 4 * step, 16 * step}) {
    for (const int threads : {1, 2, 4, 8, 16}) {
      if (threads * batch <= kMostInFlight * step) trials.push_back({threads, batch, kTrialS});
    }
  }
  return trials;
}

Figures nvjpeg_figures(int gpu, const Jpegs& jpegs) {
  const BareNvjpeg library(gpu);
  if (library.engines() == 0) {
    log(LogLevel::warn, "cuda:", gpu, " has no hardware JPEG decoder, so the ceiling of JPEGs is ",
        "that of nvJPEG's kernels");
  }
  const auto rate_of = [&](const BareTrial& trial) {
    return pictures_per_s(jpegs.files, trial, [&] {
      return library.make_decoder(jpegs.width, jpegs.height, trial.batch);
    });
  };
  Figures figures{{"bare_engines", library.engines()}};
  std::map<double, BareTrial> by_rate;
  for (const BareTrial& trial : trials_for(library.engines())) {
    const std::string name = concat("bare_", trial.decoders, 'x', trial.batch, "_per_s");
    try {
      const double rate = rate_of(trial);
      figures[name] = rate;
      std::cerr << "archive " << name << ": " << rate << '\n';  // At once, since all take a while.
      by_rate.emplace(rate, trial);
    } catch (const std::exception& error) {
      // A small GPU may have no memory for the largest trials.
      log(LogLevel::warn, name, " is left out: ", error.what());
    }
  }
  if (by_rate.empty()) throw std::runtime_error("bare nvJPEG failed in every trial");

  // The best of many short trials is partly luck, so it is measured again.
  BareTrial best = by_rate.rbegin()->second;
  best.seconds = kBestTrialS;
  figures["bare_per_s"] = rate_of(best);
  figures["bare_threads"] = best.decoders;
  figures["bare_batch"] = static_cast<double>(best.batch);
  return figures;
}

#else

Figures nvjpeg_figures(int /*gpu*/, const Jpegs& /*jpegs*/) {
  throw std::runtime_error("this build has no nvJPEG; run scripts/fetch-nvjpeg and build again");
}

#endif

}  // namespace

Figures bare_jpeg_figures(const Context& context, const Jpegs& jpegs) {
  if (const std::optional<int> gpu = context.device->cuda_index())
    return nvjpeg_figures(*gpu, jpegs);
  const MakeDecoder make = [] { return make_bare_libavcodec("mjpeg"); };
  return {
      {"bare_per_s", pictures_per_s(jpegs.files, {static_cast<int>(media::usable_cores())}, make)}};
}

}  // namespace penstock::bench
