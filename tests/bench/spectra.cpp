// Samples from prefilled rings to spectra: alone, with JSON, and behind a filter and an envelope.
//
// `link_ratio` is the share of what one large copy moves, `json_ratio` the share of the rate that
// is left with both records written to /dev/null, and the `overlap_` figures are at an overlap of
// 0.5. On the CPU device the stages take nearly all the time, so its `json_ratio` says little of a
// GPU's.

#include <cmath>
#include <cstring>
#include <numbers>
#include <random>

#include "pipeline/api/log.hpp"
#include "tests/bench/benchmarks.hpp"
#include "tests/bench/harness/load.hpp"
#include "tests/plugins/make_plugin.hpp"

namespace penstock::bench {
namespace {

constexpr std::uint32_t kBlock = 4096;
constexpr std::uint32_t kSources = 256;
constexpr std::size_t kSlots = 64;  ///< Of each source.
constexpr double kRateHz = 48'000;
constexpr double kBearingRateHz = 12'000;
constexpr std::size_t kTones = 61;
constexpr int kBands = 16;
constexpr double kSeconds = 0.4;

/// Which of the tones an input has.
using Choice = std::size_t (*)(std::size_t input);

std::size_t by_block(std::size_t input) {
  return input % kTones;
}

/// For stages that read across blocks. Such a tone needs whole cycles in a block, to have no jump.
std::size_t by_source(std::size_t input) {
  return input / kSlots % kTones;
}

double with_whole_cycles(double hz, double rate_hz) {
  return std::round(hz / rate_hz * kBlock) * rate_hz / kBlock;
}

double tone_hz(std::size_t tone) {
  return 500 + 367.0 * static_cast<double>(tone);
}

double steady_tone_hz(std::size_t tone) {
  return with_whole_cycles(tone_hz(tone), kRateHz);
}

double tone_amplitude(std::size_t tone) {
  return 1 + 0.1 * static_cast<double>(tone);
}

double fault_hz(std::size_t tone) {
  return with_whole_cycles(90 + 3.0 * static_cast<double>(tone), kBearingRateHz);
}

double sine(double hz, std::uint32_t sample, double rate_hz) {
  return std::sin(2 * std::numbers::pi * hz * sample / rate_hz);
}

/// Each is `signal(tone, sample)`, with a little noise.
template <class Signal>
Inputs make_inputs(const Context& context, Choice choice, Signal signal) {
  std::vector<std::vector<float>> tones(kTones);
  std::minstd_rand random(1);
  std::normal_distribution<double> noise(0, 0.01);
  for (std::size_t tone = 0; tone < kTones; ++tone) {
    for (std::uint32_t n = 0; n < kBlock; ++n) {
      tones[tone].push_back(static_cast<float>(signal(tone, n) + noise(random)));
    }
  }
  return {context, MemoryKind::pinned, kSlots * kSources, kBlock * sizeof(float),
          [&](std::size_t input, std::span<std::byte> memory) {
            std::memcpy(memory.data(), tones[choice(input)].data(), memory.size());
          }};
}

Inputs make_tones(const Context& context, Choice choice, double (*hz_of)(std::size_t)) {
  return make_inputs(context, choice, [hz_of](std::size_t tone, std::uint32_t n) {
    return tone_amplitude(tone) * sine(hz_of(tone), n, kRateHz);
  });
}

Value first_peak(const Record& record) {
  return record.data["channels"].at(0)["peaks"].at(0);
}

bool describes_tone(const Record& record, double hz, double amplitude) {
  if (record.stage == "spectrum") return std::abs(first_peak(record)["hz"].number() - hz) < 1;
  const double rms = record.data["channels"].at(0)["rms"].number();
  return std::abs(rms * std::numbers::sqrt2 / amplitude - 1) < 0.01;
}

/// At an overlap of a half, each block gives two segments.
double blocks_in(const Record& record) {
  return record.stage == "spectrum" ? record.data["segments"].number() / 2 : 1;
}

Setting band(const std::string& name, double low_hz, double high_hz) {
  return Setting::Table{{"name", name}, {"low_hz", low_hz}, {"high_hz", high_hz}};
}

LoadSpec spectrum_load(const Inputs& tones, double overlap) {
  Setting::List bands;
  for (int index = 0; index < kBands; ++index) {
    constexpr double kWidthHz = kRateHz / 2 / kBands;
    bands.push_back(band(concat("band", index), index * kWidthHz, (index + 1) * kWidthHz));
  }
  return {.inputs = &tones,
          .sources = kSources,
          .format = BlockFormat{.rate_hz = kRateHz},
          .block = kBlock,
          .stages = {{"spectrum", {{"bands", bands}, {"overlap", overlap}}},
                     {"signal_stats", {}, "", {"source"}}}};
}

LoadSpec apart_load(const Inputs& tones) {
  LoadSpec spec = spectrum_load(tones, 0);
  spec.is_right = [](const Record& record, std::size_t input) {
    return describes_tone(record, tone_hz(by_block(input)), tone_amplitude(by_block(input)));
  };
  return spec;
}

LoadSpec overlapping_load(const Inputs& tones) {
  LoadSpec spec = spectrum_load(tones, 0.5);
  spec.is_right = [](const Record& record, std::size_t input) {
    const std::size_t tone = by_source(input);
    return describes_tone(record, steady_tone_hz(tone), tone_amplitude(tone));
  };
  spec.items_in = blocks_in;
  spec.owed_items = 0.5;
  return spec;
}

/// A rate counts only if the sink wrote every record that the checking one got.
void check_all_written(const Runtime& runtime) {
  const std::vector<SinkStats> sinks = runtime.sink_stats();
  if (sinks.at(0).written == sinks.at(1).written) return;
  throw std::runtime_error(
      concat("of ", sinks[0].written, " records, ", sinks[1].written, " were written as JSON"));
}

double link_ratio(double items_per_s, const Figures& link) {
  return items_per_s * kBlock * sizeof(float) / link.at("bytes_per_s");
}

}  // namespace

Figures spectrum(const Context& context) {
  const Inputs tones = make_tones(context, by_block, tone_hz);
  const Inputs steady_tones = make_tones(context, by_source, steady_tone_hz);
  Solo counted(context, apart_load(tones));
  LoadSpec with_json = apart_load(tones);
  with_json.also_to = [&] {
    return make_plugin(context.registry.sinks().at("jsonl"), {{"path", "/dev/null"}});
  };
  Solo written(context, with_json);
  Solo overlapping(context, overlapping_load(steady_tones));

  double full_rate = 0;
  const auto at_half_load = [&]() -> Figures {
    counted.load.run(kSeconds / 2, full_rate / 2);
    return {{"p50_us", quantile(counted.load.latencies_us(), 0.5)},
            {"p99_us", quantile(counted.load.latencies_us(), 0.99)}};
  };
  // They run in the order of their names, so each half load follows the full one that it halves.
  std::map<std::string, Trial> trials{{"full",
                                       [&] {
                                         Figures figures = counted.load.run(kSeconds);
                                         full_rate = figures["items_per_s"];
                                         return figures;
                                       }},
                                      {"half", at_half_load},
                                      {"json", [&] { return written.load.run(kSeconds); }},
                                      {"overlap", [&] { return overlapping.load.run(kSeconds); }}};
  if (context.device->is_gpu()) trials["link"] = link_trial(context);
  auto medians = interleave(context, trials);
  check_all_written(written.runtime);
  Figures figures = medians["full"];
  figures.merge(medians["half"]);
  figures["json_items_per_s"] = medians["json"]["items_per_s"];
  figures["json_ratio"] = figures["json_items_per_s"] / figures["items_per_s"];
  figures["overlap_items_per_s"] = medians["overlap"]["items_per_s"];
  if (medians.contains("link")) {
    figures["link_gb_per_s"] = medians["link"]["bytes_per_s"] / 1e9;
    figures["link_ratio"] = link_ratio(figures["items_per_s"], medians["link"]);
    figures["overlap_link_ratio"] = link_ratio(figures["overlap_items_per_s"], medians["link"]);
  }
  return figures;
}

/// A resonance swells at the fault's rate, beside a shaft's far stronger tone.
Figures bearing(const Context& context) {
  constexpr double kDepth = 0.5;
  const Inputs vibration = make_inputs(context, by_source, [](std::size_t tone, std::uint32_t n) {
    const auto at = [n](double hz) {
      return sine(with_whole_cycles(hz, kBearingRateHz), n, kBearingRateHz);
    };
    return (1 + kDepth * at(fault_hz(tone))) * at(3500) + 3 * at(30);
  });
  const Setting::List bands{band("outer_race", 103, 112), band("ball", 137, 146),
                            band("inner_race", 157, 167)};
  const auto finds_fault = [](const Record& record, std::size_t input) {
    const Value peak = first_peak(record);
    // An envelope has all of the swell at most, and 2/π of it if it comes from rectifying.
    const double share = peak["amplitude"].number() / kDepth;
    return std::abs(peak["hz"].number() - fault_hz(by_source(input))) < 1 && share > 0.6 &&
           share < 1.05;
  };
  Solo chain(context, {.inputs = &vibration,
                       .sources = kSources,
                       .format = BlockFormat{.rate_hz = kBearingRateHz},
                       .block = kBlock,
                       .stages = {{"filter", {{"low_hz", 2000}, {"high_hz", 5000}}},
                                  {"envelope"},
                                  {"spectrum",
                                   {{"fft_size", std::int64_t{kBlock}},
                                    {"overlap", 0.5},
                                    {"min_hz", 10},
                                    {"max_hz", 500},
                                    {"bands", bands}}}},
                       .is_right = finds_fault,
                       .items_in = blocks_in,
                       .owed_items = 1.5});
  std::map<std::string, Trial> trials{{"full", [&] { return chain.load.run(kSeconds); }}};
  if (context.device->is_gpu()) trials["link"] = link_trial(context);
  auto medians = interleave(context, trials);
  Figures figures = medians["full"];
  if (medians.contains("link")) {
    figures["link_gb_per_s"] = medians["link"]["bytes_per_s"] / 1e9;
    figures["link_ratio"] = link_ratio(figures["items_per_s"], medians["link"]);
  }
  return figures;
}

}  // namespace penstock::bench
