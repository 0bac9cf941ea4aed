// What the built-in types cannot show through the binary: other kinds of source, and a device
// that fails.

#include "service/run/service.hpp"
#include "service/monitor/logging.hpp"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include "service/config/named_files.hpp"
#include "service/run/signals.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

/// Prints what it was told about itself, and gives one block.
class OneBlock final : public Source {
 public:
  void run(Ingest& ingest, std::stop_token /*stop*/) override {
    std::cerr << concat("block ", ingest.block(), ", channels ",
                        join(ingest.info().channel_names, "+"), ", scales ",
                        ingest.info().scale.size(), '\n');
    Item item{.slot = ingest.acquire(256), .bytes = 8};
    item.data = item.slot->memory.data();
    ingest.commit(std::move(item), BlockFormat{.rate_hz = 1000, .channels = 2});
  }
};

class FaultyStage : public DeviceStage {
 public:
  Shape output() const override { return {}; }
  Needs needs() const override { return {.entry_bytes = 8, .result_bytes = 8}; }
  void prepare(Work& /*work*/) const noexcept override {}
  void enqueue(const Launch& launch) const override {
    launch.run_on_cpu([count = launch.count] {
      if (*count > 0) throw DeviceError("a planted fault");
    });
  }
};

/// Its kernel never ends.
class StuckStage final : public FaultyStage {
 public:
  void enqueue(const Launch& launch) const override {
    launch.run_on_cpu([count = launch.count] {
      if (*count > 0) std::this_thread::sleep_for(std::chrono::hours(1));
    });
  }
};

/// The whole reply from a port on loopback, or as much as came.
std::string get(std::uint16_t port, const std::string& path) {
  const int peer = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  const std::string request = concat("GET ", path, " HTTP/1.0\r\nHost: localhost\r\n\r\n");
  std::string reply(4096, '\0');
  if (connect(peer, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
    send(peer, request.data(), request.size(), MSG_NOSIGNAL);
  }
  reply.resize(std::max<ssize_t>(0, recv(peer, reply.data(), reply.size(), MSG_WAITALL)));
  close(peer);
  return reply;
}

std::uint16_t free_port() {
  const int probe = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  EXPECT_EQ(bind(probe, reinterpret_cast<sockaddr*>(&address), size), 0);
  getsockname(probe, reinterpret_cast<sockaddr*>(&address), &size);
  close(probe);
  return ntohs(address.sin_port);
}

class StageNames final : public Sink {
 public:
  std::size_t write(std::span<const Record> records) override {
    for (const Record& record : records) std::cerr << concat("record of ", record.stage, '\n');
    return records.size();
  }
};

class Service : public testing::Test {
 protected:
  Service() {
    const auto make = [](const Setting&) { return std::make_unique<OneBlock>(); };
    registry.add(SourceType{.name = "camera", .gives = Kind::video, .make = make});
    registry.add(SourceType{
        .name = "sensor",
        .params =
            {Param::list("channel_names", "", Param::text("", "")).as(ParamRole::channel_names),
             Param::list("scale", "", Param::real("", "")).as(ParamRole::scale).or_single()},
        .gives = Kind::samples,
        .make = make});
    registry.add(SourceType{.name = "odd",
                            .params = {Param::location("uri", ""), Param::boolean("loop", ""),
                                       Param::real("scale", ""), Param::text("channel_names", "")},
                            .gives = Kind::samples,
                            .make = make});
    registry.add(SourceType{.name = "many",
                            .params = {Param::list("uri", "", Param::text("", ""))},
                            .gives = Kind::samples,
                            .make = make});
    registry.add(SourceType{.name = "tape",
                            .params = {Param::location("reel", "").as(ParamRole::input),
                                       Param::text("script", "").as(ParamRole::description),
                                       Param::boolean("again", "").as(ParamRole::loop),
                                       Param::time("began", "").as(ParamRole::start_time),
                                       Param::path("pass", "").as(ParamRole::credential),
                                       Param::path("notes_file", "")},
                            .gives = Kind::samples,
                            .make = make,
                            .ends_by_itself = [](const Setting& params) {
                              return params["script"] == Setting("once");
                            }});
    registry.add(SinkType{.name = "gauge",
                          .params = {Param::text("show", "").as(ParamRole::number_field)},
                          .make = [](const Setting&) { return std::make_unique<StageNames>(); },
                          .announces = Fields::nothing()});
    registry.add(StageType{
        .name = "declared",
        .takes = {Kind::samples},
        .fields =
            [](const FieldsContext& context) {
              const Fields found = Fields::table({{"found", Fields::list(Fields::table({}))}});
              return found.with({"found", "*", "by", std::string(context.stage)}, Fields::number());
            },
        .make = [](const Setting&,
                   std::span<const Shape>) { return std::make_unique<FaultyStage>(); }});
    registry.add(
        StageType{.name = "unmade",
                  .takes = {Kind::samples},
                  .make = [](const Setting&, std::span<const Shape>) -> std::unique_ptr<Stage> {
                    throw std::runtime_error("no licence");
                  }});
    registry.add(StageType{.name = "faulty",
                           .takes = {Kind::samples},
                           .make = [](const Setting&, std::span<const Shape>) {
                             return std::make_unique<FaultyStage>();
                           }});
    registry.add(StageType{.name = "stuck",
                           .takes = {Kind::samples},
                           .make = [](const Setting&, std::span<const Shape>) {
                             return std::make_unique<StuckStage>();
                           }});
    registry.add(SinkType{.name = "jsonl",
                          .make = [](const Setting&) { return std::make_unique<StageNames>(); }});
  }

  std::optional<Config> load(const std::string& text) {
    const std::string path = concat(testing::TempDir(), "/penstock-", getpid(), ".toml");
    std::ofstream(path) << "service = { listen = '', device = 'cpu' }\n" << text;
    auto config = load_config(path, registry, problems);
    std::filesystem::remove(path);
    return config;
  }

  /// It takes over the process's signals, so it is for a child.
  void run(const std::string& text, const RunOptions& options = {}) {
    catch_signals();
    const int status = run_service(load(text).value(), registry, options);
    flush_log();
    _exit(status);
  }

  Registry registry;
  std::vector<Problem> problems;
};

using ServiceDeathTest = Service;

TEST_F(Service, APipelineTakesOneKindOfSource) {
  EXPECT_FALSE(load("sources.a.type = 'sensor'\nsources.b.type = 'camera'\n[pipelines.p]"));
  ASSERT_EQ(problems.size(), 1U);
  EXPECT_EQ(concat(problems[0].line, ": ", problems[0].key, ": ", problems[0].message),
            R"(3: sources.b: gives video, but the pipeline "p" gets samples from "a"; )"
            "give each kind a pipeline of its own");
}

TEST_F(Service, WhateverAStageThrowsIsAProblemAtItsLine) {
  EXPECT_FALSE(load("sources.a.type = 'sensor'\npipelines.p.stages = [{ type = 'unmade' }]"));
  ASSERT_EQ(problems.size(), 1U);
  EXPECT_EQ(concat(problems[0].line, ": ", problems[0].key, ": ", problems[0].message),
            "3: pipelines.p.stages[0]: no licence");
}

TEST_F(Service, ConfigurationsCompareByMeaning) {
  const auto plain =
      load("sources.a = { type = 'sensor', scale = 2, channel_names = ['x'] }\n[pipelines.p]");
  ASSERT_TRUE(plain);
  const std::string rewritten =
      "[pipelines.p]\nblock = 4096\n[templates.t]\ntype = 'sensor'\n"
      "[sources.a]\nchannel_names = ['x']\ntemplate = 't'\n";
  const Config same = load(rewritten + "scale = [2.0]").value();
  EXPECT_TRUE(same.sources == plain->sources && same.pipelines == plain->pipelines);
  EXPECT_FALSE(load(rewritten + "scale = [3.0]").value().sources == plain->sources);
}

TEST_F(Service, RolesAndNotNamesSayWhatASourcesParametersMean) {
  const Config config =
      load(
          "sources.a = { type = 'tape', reel = '/r/*', again = true }\n"
          "sources.b = { type = 'tape', script = 'once', began = 2026-01-01T00:00:00Z }\n"
          "sources.c = { type = 'tape', script = 'ever', pass = '/p', notes_file = '/n' }\n"
          "sources.d = { type = 'odd', uri = '/r/*', loop = true }\n[pipelines.p]")
          .value();
  std::vector<std::string> meanings;
  for (const SourceConfig& source : config.sources) {
    meanings.push_back(concat(source.location, '|', source.description, '|', source.endless_by, '|',
                              source.start_time_key, '|', source.may_be_live));
  }
  EXPECT_EQ(meanings, (std::vector<std::string>{"/r/*||again|began|1", "|once|||0",
                                                "|ever||began|1", "||||1"}));
  EXPECT_EQ(watched_paths(config, registry), std::vector<std::string>{"/p"});
}

TEST_F(Service, ARoleNeedsItsTypeOfValue) {
  EXPECT_THROW(Param::text("reel", "").as(ParamRole::input), std::invalid_argument);
  EXPECT_THROW(Param::real("gain", "").as(ParamRole::scale), std::invalid_argument);
}

TEST_F(Service, FieldsAreCheckedOnlyAgainstATypeThatDeclaresThem) {
  const auto showing = [](const char* stage, const char* path) {
    return concat("sources.a.type = 'sensor'\npipelines.p.stages = [{ type = '", stage,
                  "', name = 'v1.2' }]\nsinks.s = { type = 'gauge', show = '", path, "' }");
  };
  EXPECT_TRUE(load(showing("faulty", "any.thing.0")));
  EXPECT_TRUE(load(showing("declared", "found.*.by.v1.2")));
  EXPECT_FALSE(load(showing("declared", "found.*.bye.v1.2")));
  ASSERT_EQ(problems.size(), 1U);
  EXPECT_EQ(concat(problems[0].line, ": ", problems[0].key, ": ", problems[0].message),
            R"(4: sinks.s.show: no record that it reads has "found.*.bye"; did you mean "by"?)");
}

TEST_F(ServiceDeathTest, ASourceOfSamplesIsToldItsBlockChannelsAndScale) {
  EXPECT_EXIT(run("sources.a = { type = 'sensor', channel_names = ['x', 'y'], scale = [1, 2] }\n"
                  "pipelines.p.block = 512"),
              testing::ExitedWithCode(0), "block 512, channels x\\+y, scales 2");
}

TEST_F(ServiceDeathTest, ATypeMayGiveTheKnownNamesOtherMeanings) {
  EXPECT_EXIT(run("sources.a = { type = 'odd', uri = 'bus/*', scale = 2, channel_names = 'x' }\n"
                  "sources.b = { type = 'many', uri = ['one', 'two'] }\n[pipelines.p]"),
              testing::ExitedWithCode(0), "done: 2 sources, 0 failed");
}

TEST_F(ServiceDeathTest, ADeviceFaultIsNamedAndTheSinksAreFlushed) {
  EXPECT_EXIT(run("sources.a.type = 'sensor'\npipelines.p.stages = [{ type = 'faulty' }]"),
              testing::ExitedWithCode(1), "a planted fault.*record of health");
}

TEST_F(ServiceDeathTest, ADeviceThatStopsAnsweringFailsTheHealthCheckAndStillEnds) {
  const auto run_and_watch = [this] {
    const std::uint16_t port = free_port();
    const std::jthread watcher([port] {
      std::string reply;
      for (int tries = 0; tries < 600 && reply.find(" 503 ") == std::string::npos; ++tries) {
        std::this_thread::sleep_for(std::chrono::milliseconds(200));
        reply = get(port, "/healthz");
      }
      std::cerr << reply;
      kill(getpid(), SIGTERM);
    });
    run("sources.a.type = 'sensor'\npipelines.p.stages = [{ type = 'stuck' }]",
        {.listen = concat("127.0.0.1:", port)});
  };
  EXPECT_EXIT(run_and_watch(), testing::ExitedWithCode(0), " 503 .*cpu has not answered for 30 s");
}

}  // namespace
}  // namespace penstock
