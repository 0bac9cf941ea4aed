#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <deque>
#include <limits>
#include <sstream>
#include <thread>

#include "pipeline/api/log.hpp"
#include "pipeline/api/quota.hpp"
#include "pipeline/api/record_json.hpp"
#include "tests/plugins/make_plugin.hpp"
#include "tests/support/fake_sink_host.hpp"
#include "tests/support/scratch_folder.hpp"

namespace penstock {
namespace {

namespace fs = std::filesystem;

std::string lines_of(std::span<const Record> records) {
  std::string lines;
  for (const Record& record : records) {
    append_json(lines, record);
    lines += '\n';
  }
  return lines;
}

/// The lines of source "a", and the others.
std::array<std::string, 2> by_source(const std::string& lines) {
  std::array<std::string, 2> sorted;
  std::istringstream stream(lines);
  for (std::string line; std::getline(stream, line);) {
    sorted.at(line.find(R"("source":"a")") == std::string::npos ? 1 : 0) += line + '\n';
  }
  return sorted;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
    return "";
  } catch (const SinkClosed& error) {
    return concat("closed: ", error.what());
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

class Jsonl : public testing::Test {
 protected:
  Jsonl() {
    // As in the service, a closed pipe and a file at its limit are errors and not signals.
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
  }

  static const SinkType& type() { return builtin_types().sinks().at("jsonl"); }

  std::unique_ptr<Sink> open(const Setting::Table& params) {
    std::unique_ptr<Sink> sink = make_plugin(type(), params);
    sink->open(host_);
    return sink;
  }

  /// Their lines are all of one length.
  std::vector<Record> records(const std::string& source, std::size_t count) {
    sources_.push_back({.name = source, .instance = sources_.size()});
    std::vector<Record> made(count, Record{.source = &sources_.back(), .stage = "stage"});
    for (std::size_t i = 0; i < count; ++i) made[i].seq = 100'000 + i;
    return made;
  }

  FakeSinkHost host_;
  ScratchFolder folder_;
  std::deque<SourceInfo> sources_;
};

TEST(RecordJson, HasTheDocumentedForm) {
  const SourceInfo source{
      .name = "gate", .pipeline = "yard", .labels = {{"site", "north"}}, .instance = 0xabc};
  const Record record{&source, "count", 7, 41, 3'280'000'000, 1'772'357'400'123'456'789};
  EXPECT_EQ(lines_of({&record, 1}),
            R"({"id":"0000000000000abc-7","time":"2026-03-01T09:30:00.123456Z","pipeline":"yard",)"
            R"("source":"gate","stage":"count","seq":41,"pts":3.28,"labels":{"site":"north"},)"
            R"("data":{}})"
            "\n");
}

TEST(RecordJson, IsWholeAtAnyLength) {
  const SourceInfo source;
  DataWriter data;
  for (std::size_t length = 3800; length < 4200; ++length) {
    const std::string text(length, 'x');
    data.clear();
    data.open_list();
    data.push(text);
    data.push(-2.2250738585072014e-308);
    data.push(16.0F);
    data.push(text + '\n');
    data.push(false);
    data.close();
    const Record record{.source = &source, .data = *data.begin()};
    const std::string line = lines_of({&record, 1});
    ASSERT_EQ(
        line.substr(line.find('[')),
        concat("[\"", text, R"(",-2.2250738585072014e-308,16.0,")", text, R"(\n",false]})", '\n'));
  }
}

TEST(RecordJson, AnyValueGivesValidJson) {
  DataWriter data;
  data.open_table();
  data.open_list("reals");
  for (const float real : {0.1F, 2.0F, -1e-30F, std::numeric_limits<float>::quiet_NaN()}) {
    data.push(real);
  }
  data.push(1.0 / 3);
  data.push(-std::numeric_limits<double>::infinity());
  data.close();
  data.add("least", std::numeric_limits<std::int64_t>::min());
  data.add("\"\n", "é\\\x01\xff");
  data.open_list("nested");
  data.open_list();
  data.close();
  data.open_table();
  data.add("", true);
  data.close_all();
  const SourceInfo source{.name = "caf\xe9"};
  const Record record{.source = &source, .data = *data.begin()};
  EXPECT_EQ(lines_of({&record, 1}),
            R"({"id":"0000000000000000-0","time":"1970-01-01T00:00:00.000000Z","pipeline":"",)"
            R"("source":"caf�","stage":"","seq":0,"pts":0.0,"labels":{},"data":{)"
            R"("reals":[0.1,2.0,-1e-30,null,0.3333333333333333,null],"least":-9223372036854775808,)"
            R"("\"\n":"é\\\u0001�","nested":[[],{"":true}]}})"
            "\n");
}

TEST_F(Jsonl, AppendsAndKeepsTheUsersOwnText) {
  const auto some = records("a", 5000);
  for (const std::string before : {"", "{}\n", "{}\r\n", "{}", "notes", "\n{\"id\":7"}) {
    EXPECT_EQ(open({{"path", folder_.write("out", before)}})->write(some), some.size());
    const bool is_open = !before.empty() && !before.ends_with('\n');
    EXPECT_TRUE(folder_.read("out") == before + (is_open ? "\n" : "") + lines_of(some)) << before;
  }
}

TEST_F(Jsonl, LeavesAFileThatIsNoTextAsItIs) {
  using namespace std::string_literals;
  const std::array files{"\0\0\0 ftypisom\0\0\2\0\n\0\0"s, "\xff\xfe{\0}\0\n\0"s,
                         std::string(9000, '\0') + "\1\0\n\0"s};
  for (const std::string& before : files) {
    const std::string path = folder_.write("out", before);
    EXPECT_EQ(error_of([&] { open({{"path", path}}); }),
              "cannot append to " + path + ": it is not UTF-8 text");
    EXPECT_TRUE(folder_.read("out") == before);
  }
}

TEST_F(Jsonl, ReopensAFileOfWhichAPowerCutLeftOnlyZeros) {
  const auto some = records("a", 1);
  open({{"path", folder_.write("out", std::string(9000, '\0'))}})->write(some);
  EXPECT_EQ(folder_.read("out"), lines_of(some));
}

TEST_F(Jsonl, ReopensWholeWhereverACrashCutIt) {
  const auto some = records(std::string(1100, 'a'), 1);
  const std::string line = lines_of(some);
  for (std::size_t kept = 0; kept < line.size(); kept += kept == 60 ? 1100 : 1) {
    // A power cut may leave zeros in place of the rest.
    const std::string zeros(kept % 2 * 100, '\0');
    open({{"path", folder_.write("out", concat(line, line.substr(0, kept), zeros))}})->write(some);
    const bool lacked_only_its_break = kept == line.size() - 1;
    ASSERT_EQ(folder_.read("out"), concat(line, line, lacked_only_its_break ? line : "")) << kept;
  }
}

TEST_F(Jsonl, FollowsItsPathWhenTheFileIsMovedOrEmptied) {
  const auto some = records("a", 2);
  const auto sink = open({{"path", folder_.path("out")}});
  sink->write(some);
  fs::rename(folder_.path("out"), folder_.path("moved"));
  sink->write(some);
  EXPECT_EQ(folder_.read("moved"), lines_of(some));
  EXPECT_EQ(folder_.read("out"), lines_of(some));
  fs::resize_file(folder_.path("out"), 0);
  sink->write(some);
  EXPECT_EQ(folder_.read("out"), lines_of(some));
}

TEST_F(Jsonl, TwoSinksShareAFileThatRotates) {
  const std::array batches{records("a", 500), records("b", 500)};
  const std::size_t file_bytes = lines_of(batches[0]).size() / 10;
  const auto write = [&](const std::string& name, std::span<const Record> batch) {
    const auto sink = open(
        {{"path", folder_.path(name)}, {"rotate_mb", static_cast<double>(file_bytes) / (1 << 20)}});
    for (std::size_t i = 0; i < batch.size(); i += 4) sink->write(batch.subspan(i, 4));
  };
  fs::create_symlink("out", folder_.path("link"));
  {
    const std::jthread first(write, "out", std::span(batches[0]));
    const std::jthread second(write, "link", std::span(batches[1]));
  }
  std::string all;
  for (int age = 19; age >= 0; --age) {
    const std::string content = folder_.read(age > 0 ? concat("out.", age) : "out");
    EXPECT_EQ(content.size(), file_bytes);
    all += content;
  }
  EXPECT_TRUE(by_source(all) == (std::array{lines_of(batches[0]), lines_of(batches[1])}));
}

TEST_F(Jsonl, ASourceHasItsOwnFileInsideTheFolder) {
  const auto sink = open({{"path", folder_.path("in/here/{source}.jsonl")}});
  for (const auto& [source, file] : std::initializer_list<std::pair<const char*, std::string>>{
           {"gate", "gate"},
           {"clips/é 1/100%.mp4", "clips/é 1/100%.mp4"},
           {"../up", "_/up"},
           {"a/./../../b", "a/_/_/_/b"},
           {"/root", "_/root"},
           {"{source}", "{source}"},
       }) {
    const auto some = records(source, 2);
    EXPECT_EQ(sink->write(some), 2);
    EXPECT_EQ(folder_.read("in/here/" + file + ".jsonl"), lines_of(some));
  }
}

TEST_F(Jsonl, ASourceWhoseFileCannotBeMadeCostsTheOthersNothing) {
  fs::create_directory(folder_.path("folder"));
  const auto good = records("good", 2);
  const std::array mixed{records("folder", 1)[0], good[0], records(std::string(300, 'a'), 1)[0],
                         good[1]};
  const auto sink = open({{"path", folder_.path("{source}")}});
  EXPECT_EQ(sink->write(mixed), 4);
  EXPECT_EQ(folder_.read("good"), lines_of(good));
  EXPECT_EQ(host_.lost, 2);
  EXPECT_FALSE(host_.reachable);

  fs::remove(folder_.path("folder"));
  sink->end_source(*mixed[2].source);
  EXPECT_FALSE(host_.reachable);
  sink->write(std::span(mixed).first(1));
  EXPECT_EQ(folder_.read("folder"), lines_of(std::span(mixed).first(1)));
  EXPECT_TRUE(host_.reachable);
}

std::ptrdiff_t open_descriptors() {
  return std::distance(fs::directory_iterator("/proc/self/fd"), {});
}

TEST_F(Jsonl, OpenFilesAreBoundedWhenDescriptorsAreShort) {
  const QuotaUse use = quota_use(Resource::descriptors);
  const Quota others(Resource::descriptors, use.limit - use.used);
  const auto before = open_descriptors();
  std::vector<Record> mixed;
  for (int i = 0; i < 300; ++i) mixed.push_back(records(std::to_string(i), 1).front());
  const auto sink = open({{"path", folder_.path("{source}")}});
  EXPECT_EQ(sink->write(mixed) + sink->write(mixed), 600);
  EXPECT_LE(open_descriptors() - before, 256);
  for (const Record& record : mixed) {
    EXPECT_EQ(folder_.read(record.source->name), lines_of(std::array{record, record}));
    sink->end_source(*record.source);
  }
  EXPECT_EQ(open_descriptors(), before);
}

TEST_F(Jsonl, RotatesBetweenLinesAndKeepsTheNewest) {
  const auto all = records("a", 35);
  const double ten_lines_mb = static_cast<double>(lines_of(all).size()) / 3.5 / (1 << 20);
  const auto lines = [&](int from, int count) {
    return lines_of(std::span(all).subspan(from, count));
  };
  open({{"path", folder_.path("all")}, {"rotate_mb", ten_lines_mb}})->write(all);
  open({{"path", folder_.path("two")}, {"rotate_mb", ten_lines_mb}, {"keep", 2}})->write(all);
  for (const std::string name : {"all", "two"}) {
    EXPECT_EQ(folder_.read(name), lines(30, 5));
    EXPECT_EQ(folder_.read(name + ".1"), lines(20, 10));
    EXPECT_EQ(folder_.read(name + ".2"), lines(10, 10));
    EXPECT_EQ(folder_.read(name + ".3"), name == "all" ? lines(0, 10) : "");
  }
}

TEST_F(Jsonl, RotationDeletesOnlyRecords) {
  folder_.write("out", "notes\n");
  folder_.write("out.1", "a backup");
  const auto all = records(std::string(1100, 'a'), 6);
  open({{"path", folder_.path("out")}, {"rotate_mb", 0.001}, {"keep", 1}})->write(all);
  std::vector<std::string> kept;
  for (const auto& file : fs::directory_iterator(folder_.path())) {
    kept.push_back(folder_.read(file.path().filename()));
  }
  std::ranges::sort(kept);
  EXPECT_EQ(kept,
            (std::vector<std::string>{"a backup", "notes\n", lines_of(std::span(all).subspan(4, 1)),
                                      lines_of(std::span(all).last(1))}));
}

TEST_F(Jsonl, AfterAFullDiskNoLineIsTornOrRepeated) {
  const auto all = records("a", 10);
  const auto rest = std::span(all).subspan(3);
  const auto sink = open({{"path", folder_.path("out")}});

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit three_and_a_half_lines{lines_of(all).size() * 35 / 100, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &three_and_a_half_lines);
  const std::size_t written = sink->write(all);
  const std::string error = error_of([&] { sink->write(rest); });
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_EQ(written, 3);
  EXPECT_EQ(error, "cannot write to " + folder_.path("out") + ": File too large");
  EXPECT_EQ(folder_.read("out"), lines_of(std::span(all).first(3)));
  EXPECT_EQ(sink->write(rest), 7);
  EXPECT_EQ(folder_.read("out"), lines_of(all));
}

TEST_F(Jsonl, TwoSinksShareStandardOutputByLinesUntilItIsClosed) {
  const std::array batches{records("a", 5000), records("b", 5000)};
  const std::size_t expected_bytes = 2 * lines_of(batches[0]).size();
  std::array<int, 2> pipe_ends{};
  ASSERT_EQ(pipe(pipe_ends.data()), 0);
  fcntl(pipe_ends[1], F_SETFL, O_NONBLOCK);
  std::fflush(stdout);
  const int real_output = dup(STDOUT_FILENO);
  dup2(pipe_ends[1], STDOUT_FILENO);

  std::string output;
  {
    const auto write_all = [](const auto& sink, std::span<const Record> rest) {
      while (!rest.empty()) rest = rest.subspan(sink->write(rest));
    };
    const std::jthread first([&] { write_all(open({}), batches[0]); });
    const std::jthread second([&] { write_all(open({{"path", "-"}}), batches[1]); });
    for (std::array<char, 1000> piece; output.size() < expected_bytes;) {
      output.append(piece.data(), read(pipe_ends[0], piece.data(), piece.size()));
    }
  }
  close(pipe_ends[0]);
  const std::string error = error_of([&] { open({})->write(batches[0]); });
  dup2(real_output, STDOUT_FILENO);
  close(real_output);
  close(pipe_ends[1]);

  EXPECT_EQ(error, "closed: cannot write to standard output: Broken pipe");
  EXPECT_TRUE(by_source(output) == (std::array{lines_of(batches[0]), lines_of(batches[1])}));
}

TEST_F(Jsonl, RefusalsNameTheCause) {
  const std::string file = folder_.write("file", "");
  EXPECT_EQ(error_of([&] { open({{"path", folder_.path()}}); }),
            "cannot open " + folder_.path() + ": Is a directory");
  EXPECT_EQ(error_of([&] { open({{"path", file + "/out"}}); }),
            "cannot make the folder of " + file + "/out: Not a directory");
  EXPECT_EQ(error_of([&] { open({{"path", file + "/{source}"}}); }),
            "cannot write in " + file + ": Not a directory");
  EXPECT_EQ(error_of([&] { open({{"path", "/dev/full"}})->write(records("a", 1)); }),
            "cannot write to /dev/full: No space left on device");
  EXPECT_EQ(refused_key(type(), {{"rotate_mb", 1}}), "rotate_mb");
  EXPECT_EQ(refused_key(type(), {{"path", file}, {"keep", 1}}), "keep");
}

}  // namespace
}  // namespace penstock
