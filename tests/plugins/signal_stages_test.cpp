#include <cmath>
#include <numbers>
#include <random>

#include "tests/plugins/make_plugin.hpp"
#include "tests/support/harness.hpp"

namespace penstock::test {
namespace {

using Table = Setting::Table;
using std::numbers::pi;

constexpr double kRateHz = 8000;
constexpr std::uint32_t kBlock = 500;

Setting band(const char* name, double low_hz, double high_hz) {
  return Table{{"name", name}, {"low_hz", low_hz}, {"high_hz", high_hz}};
}

Table bands(Setting::List list) {
  return {{"bands", std::move(list)}};
}

/// One source's floats, interleaved. A gap comes between one stretch and the next.
struct Recording {
  std::vector<std::vector<float>> stretches;
  BlockFormat format{kRateHz};
  SourceOptions options;
};

std::vector<float> sine(int length, double hz, double amplitude = 1, bool complex = false) {
  std::vector<float> values;
  for (int i = 0; i < length; ++i) {
    const double phase = 2 * pi * hz * i / kRateHz + 0.4;
    values.push_back(static_cast<float>(amplitude * std::cos(phase)));
    if (complex) values.push_back(static_cast<float>(amplitude * std::sin(phase)));
  }
  return values;
}

std::vector<float> noise(int count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

double at(const Kept& record, std::string_view path) {
  const Value value = record.data().find(path);
  EXPECT_TRUE(value.is_number()) << path;
  return value.number();
}

class SignalStages : public OnDevice {
 protected:
  /// The last stage's records, by recording.
  std::vector<std::vector<Kept>> run(const std::vector<StageEntry>& stages,
                                     const std::vector<Recording>& recordings,
                                     PipelineOptions options = {.lanes = 2, .max_batch = 4}) {
    Harness harness(device);
    harness.add_pipeline(builtin_types(), {.kind = Kind::samples, .block = kBlock}, stages,
                         std::move(options));
    for (std::size_t i = 0; i < recordings.size(); ++i) {
      feed(*harness.attach(std::to_string(i), recordings[i].options), recordings[i]);
    }
    harness.drain();
    std::vector<std::vector<Kept>> records;
    for (std::size_t i = 0; i < recordings.size(); ++i) {
      records.push_back(harness.records(stages.back().type, std::to_string(i)));
    }
    return records;
  }

  static void feed(Ingest& source, const Recording& recording) {
    const BlockFormat& format = recording.format;
    const std::size_t step = format.channels * (format.samples == SampleFormat::cf32le ? 2UL : 1UL);
    for (std::span<const float> left : recording.stretches) {
      while (!left.empty()) {
        const auto block = left.first(std::min(left.size(), kBlock * step));
        Harness::feed(source, std::as_bytes(block), format,
                      {.length = static_cast<std::uint32_t>(block.size() / step)});
        left = left.subspan(block.size());
      }
      source.skip(17);
    }
  }
};
PENSTOCK_ON_BOTH_DEVICES(SignalStages);

TEST_P(SignalStages, EveryWindowFindsASineBetweenBins) {
  constexpr double kBinHz = kRateHz / kBlock;
  std::vector<Recording> recordings;
  std::vector<double> frequencies;
  for (const char* window : {"hann", "hamming", "blackman", "flattop", "rectangular"}) {
    for (const double bin : {100.0, 100.13, 100.5, 100.71, -60.3}) {
      frequencies.push_back(bin * kBinHz);
      recordings.push_back({{sine(kBlock, bin * kBinHz, 3, bin < 0)},
                            {kRateHz, 1, bin < 0 ? SampleFormat::cf32le : SampleFormat::f32le},
                            {.overrides = Table{{"spectrum", Table{{"window", window}}}}}});
    }
  }
  const auto records = run({{"spectrum"}}, recordings);
  for (std::size_t i = 0; i < records.size(); ++i) {
    SCOPED_TRACE(i);
    ASSERT_EQ(records[i].size(), 1U);
    EXPECT_EQ(at(records[i][0], "bin_hz"), kBinHz);
    EXPECT_NEAR(at(records[i][0], "channels.0.peaks.0.hz"), frequencies[i], 0.01 * kBinHz);
    EXPECT_NEAR(at(records[i][0], "channels.0.peaks.0.amplitude"), 3, 0.02);
  }
}

TEST_P(SignalStages, PeaksAreRankedByTheirTrueAmplitudeWithinTheirRange) {
  // The second lies between bins, where it looks lower than the first.
  std::vector<float> sum(kBlock);
  for (const auto& [hz, amplitude] : {std::pair{800.0, 1.0}, {1608, 1.05}, {160, 9}, {3200, 9}}) {
    const std::vector<float> one = sine(kBlock, hz, amplitude);
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += one[i];
  }
  Table params = bands({band("first", 700, 900), band("all", 0, 4000)});
  params.insert(params.end(), {{"peaks", 2}, {"min_hz", 165.0}, {"max_hz", 3195.0}});
  const Recording own_bands{
      .stretches = {sum},
      .options = {.overrides = Table{{"spectrum", bands({band("x", 0, 300)})}}}};
  const auto records = run({{"spectrum", params}}, {{{sum}}, own_bands, {{sine(kBlock, 0, 0)}}});
  const Kept& record = records[0].at(0);
  EXPECT_EQ(record.data().find("channels.0.peaks").size(), 2U);
  EXPECT_NEAR(at(record, "channels.0.peaks.0.hz"), 1608, 0.1);
  EXPECT_NEAR(at(record, "channels.0.peaks.1.hz"), 800, 0.1);
  EXPECT_NEAR(at(record, "channels.0.bands.first"), std::sqrt(0.5), 1e-4);
  EXPECT_NEAR(at(record, "channels.0.bands.all"), std::sqrt((163 + 1.05 * 1.05) / 2), 1e-3);
  EXPECT_FALSE(record.data().find("channels.0.psd"));
  EXPECT_EQ(records[1].at(0).data().find("channels.0.bands").size(), 1U);
  EXPECT_NEAR(at(records[1].at(0), "channels.0.bands.x"), 9 * std::sqrt(0.5), 1e-3);
  EXPECT_EQ(records[2].at(0).data().find("channels.0.peaks").size(), 0U);
  EXPECT_EQ(at(records[2].at(0), "channels.0.bands.all"), 0);
}

TEST_P(SignalStages, WhatIsLeftBeforeAGapOrTheEndGivesARecord) {
  const auto records = run(
      {{"spectrum", {{"fft_size", 700}, {"overlap", 0.0}, {"average", 3}}}},
      {{{sine(3600, 1000), sine(600, 2000), sine(15, 500), sine(2100, 2500), sine(800, 3000)}}})[0];
  const std::vector<std::pair<int, double>> expected{
      {3, 1000}, {2, 1000}, {1, 2000}, {3, 2500}, {1, 3000}};
  ASSERT_EQ(records.size(), expected.size());
  for (std::size_t i = 0; i < records.size(); ++i) {
    EXPECT_EQ(at(records[i], "segments"), expected[i].first);
    EXPECT_EQ(records[i].data()["padding"].integer(), i == 2 ? 100 : 0);
    EXPECT_NEAR(at(records[i], "channels.0.peaks.0.hz"), expected[i].second, 0.2);
    EXPECT_NEAR(at(records[i], "channels.0.peaks.0.amplitude"), 1, 0.02);
  }
}

TEST_P(SignalStages, ScalesApplyOnceAndChannelsKeepTheirNames) {
  Recording recording{{std::vector<float>(std::size_t{4} * kBlock, -8)},
                      {kRateHz, 2, SampleFormat::f32le, 0.25}};
  recording.options.info.scale = {3, -5};
  recording.options.info.channel_names = {"drive end", "fan"};
  const auto records =
      run({{"filter", {{"decimate", 3}}}, {"envelope"}, {"signal_stats"}}, {recording})[0];
  ASSERT_EQ(records.size(), 2U);
  EXPECT_EQ(at(records[0], "samples"), 167);
  EXPECT_NEAR(at(records[1], "channels.0.mean"), 6, 1e-5);
  EXPECT_NEAR(at(records[1], "channels.1.mean"), 10, 1e-5);
  EXPECT_EQ(records[1].data().find("channels.1.name").text(), "fan");
}

TEST_P(SignalStages, DefaultTapsKeepTheBandAndStopTheRest) {
  struct Case {
    Table params;
    double passed_hz, stopped_hz;
  };
  for (const Case& each : {Case{{{"decimate", 10}}, 240, 405},
                           {{{"low_hz", 40.0}}, 64, 16},
                           {{{"low_hz", 1000.0}, {"high_hz", 1100.0}}, 1056, 960}}) {
    const auto records = run({{"filter", each.params}, {"signal_stats"}},
                             {{{sine(2000, each.passed_hz)}}, {{sine(2000, each.stopped_hz)}}});
    EXPECT_NEAR(at(records[0].at(3), "channels.0.rms"), std::sqrt(0.5), 0.005);
    EXPECT_LT(at(records[1].at(3), "channels.0.rms"), 0.003);
  }
}

TEST_P(SignalStages, AGapStartsTheFilterAfresh) {
  const std::vector<float> values = noise(1001, 1);
  const auto records = run({{"filter", {{"decimate", 4}}}, {"signal_stats"}},
                           {{{values, noise(501, 2), values}}})[0];
  ASSERT_EQ(records.size(), 8U);
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(at(records[i], "channels.0.mean"), at(records[5 + i], "channels.0.mean"));
}

TEST_P(SignalStages, ANanSpoilsOneChannelOfOneBlock) {
  const Recording clean{{noise(8 * kBlock, 3)}, {kRateHz, 2}};
  Recording spoilt = clean;
  spoilt.stretches[0][4 * kBlock - 1] = NAN;  // The last sample of the second block.
  const std::array<std::pair<StageEntry, std::string>, 2> endings{
      {{{"signal_stats"}, "mean"},
       {{"spectrum", {{"bands", Setting::List{band("low", 0, 900)}}, {"overlap", 0.0}}},
        "bands.low"}}};
  for (const auto& [stage, field] : endings) {
    const auto records = run({{"filter", {{"high_hz", 1000.0}}}, stage}, {clean, spoilt});
    for (int block = 0; block < 4; ++block) {
      const Kept& record = records[1].at(block);
      const Kept& expected = records[0].at(block);
      EXPECT_EQ(at(record, "channels.0.non_finite"), 0);
      EXPECT_EQ(at(record, "channels.1.non_finite"), block == 1 ? 1 : 0);
      EXPECT_NEAR(at(record, "channels.0." + field), at(expected, "channels.0." + field), 1e-6);
      const double value = at(record, "channels.1." + field);
      if (block == 1) {
        EXPECT_TRUE(std::isnan(value));
      } else {
        EXPECT_NEAR(value, at(expected, "channels.1." + field), block == 2 ? 0.02 : 1e-6);
      }
    }
  }
}

TEST_P(SignalStages, RatesAndListsThatDoNotSuitFailThatSourceOnly) {
  struct Case {
    const char* stage;
    Table params;
    std::string message;
    SourceInfo info;
  };
  const std::vector<Case> cases{
      {"filter", {{"high_hz", 2500.0}}, "is 2500, but samples at 4000 Hz hold nothing beyond 2000"},
      {"filter", {{"low_hz", 1800.0}}, "low_hz is 1800, but at this rate the band ends at 1600 Hz"},
      {"filter", {{"shift_hz", 4001.0}}, "shift_hz is 4001, but samples at 8000 Hz hold nothing"},
      {"filter", {{"low_hz", 9.0}, {"high_hz", 8.0}}, "high_hz is 8, which is not above low_hz"},
      {"spectrum", bands({band("b", 1, 2001)}), "high_hz of band \"b\" is 2001, but samples at"},
      {"spectrum", bands({band("b", -5, 100)}), "starts below 0 Hz"},
      {"spectrum", bands({band("b", 17, 31)}), "lies between two bins, which are 16 Hz apart"},
      {"spectrum", {{"min_hz", 2000.0}}, "leave nothing of a spectrum from 0 to 2000 Hz"},
      {"filter", {}, "the length of scale is 2, but the source has 1 channel", {.scale = {1, 2}}},
      {"filter", {}, "the length of channel_names is 2", {.channel_names = {"a", "b"}}},
  };
  Harness harness(device);
  harness.add_pipeline(builtin_types(), {.kind = Kind::samples, .block = kBlock},
                       {{"filter", {{"decimate", 2}}}, {"spectrum"}}, {.lanes = 1});
  const Recording recording{{noise(kBlock, 4)}};
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const Case& each = cases[i];
    try {
      feed(*harness.attach(std::to_string(i),
                           {.info = each.info, .overrides = Table{{each.stage, each.params}}}),
           recording);
      ADD_FAILURE() << "accepted: " << each.message;
    } catch (const SourceError& error) {
      EXPECT_NE(std::string(error.what()).find(each.message), std::string::npos) << error.what();
    }
  }
  feed(*harness.attach("good"), recording);
  harness.drain();
  EXPECT_EQ(harness.records("spectrum").size(), 1U);
}

TEST(SignalParams, ContradictionsAndAbsurdSizesAreRefusedAtOnce) {
  const std::vector<std::pair<StageEntry, std::string>> cases{
      {{"filter"}, "filter.low_hz: a filter needs low_hz, high_hz or decimate"},
      {{"filter", {{"high_hz", 0.0}}}, "filter.high_hz: high_hz is 0, which is not above 0"},
      {{"filter", {{"low_hz", 5.0}, {"taps", 64}}}, "filter.taps: a high pass needs an odd"},
      {{"filter", {{"decimate", 256}}},
       "filter.decimate: decimate is 256, but a block has only 200"},
      {{"spectrum", {{"fft_size", 1 << 20}}}, "1 × 1048576 samples, and the limit is 262144"},
      {{"spectrum", {{"fft_size", 1 << 17}, {"psd", true}}}, "spectrum.psd: a block of 200"},
      {{"spectrum", {{"min_hz", 5.0}, {"max_hz", 5.0}}}, "spectrum.max_hz: max_hz is 5"},
      {{"spectrum", bands({band("a", 1, 2), band("a", 2, 3)})}, "two bands are named \"a\""},
      {{"spectrum", bands({band("a", 2, 1)})}, "high_hz of band \"a\" is not above its low_hz"},
  };
  for (const auto& [stage, message] : cases) {
    try {
      build_graph(builtin_types(), {.kind = Kind::samples, .block = 200}, {stage});
      ADD_FAILURE() << "accepted: " << message;
    } catch (const std::invalid_argument& error) {
      EXPECT_NE(std::string(error.what()).find(message), std::string::npos) << error.what();
    }
  }
}

}  // namespace
}  // namespace penstock::test
