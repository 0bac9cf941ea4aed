// The parts that need no threads: record data, parameters, the stage graph and memory.

#include <algorithm>
#include <cmath>
#include <random>

#include "pipeline/api/log.hpp"
#include "pipeline/memory/trimmer.hpp"
#include "tests/pipeline/toys.hpp"

namespace penstock::test {
namespace {

TEST(Data, ReadsBackWhatWasWrittenAndCopied) {
  DataWriter writer;
  writer.open_table();
  writer.add("name", std::string(10'000, 'x'));
  writer.open_list("channels");
  for (const float rms : {0.5F, 2.0F}) {
    writer.open_table();
    writer.add("rms", rms);
    writer.close();
  }
  writer.close();
  writer.add("count", -7);
  writer.add("stale", true);
  writer.close();
  DataWriter copy;
  copy.add("whole", *writer.begin());
  for (const Value data : {*writer.begin(), *copy.begin()}) {
    EXPECT_EQ(data.size(), 4);
    EXPECT_EQ(data["name"].text().size(), 10'000);
    EXPECT_EQ(data.find("channels.1.rms").number(), 2);
    EXPECT_EQ(data["count"].integer(), -7);
    EXPECT_TRUE(data["stale"].boolean());
    for (const char* absent : {"", "nope", "channels.2", "channels.x", "channels.1x", "count.0"}) {
      EXPECT_FALSE(data.find(absent)) << absent;
    }
  }
}

TEST(Params, ConvertsWhatIsRightAndNamesWhatIsWrong) {
  const std::vector<Param> params{
      Param::integer("width", "").range(1, 8192).preset(640),
      Param::real("gain", "").per_source(),
      Param::choice("fit", "", {"stretch", "crop"}),
      Param::list("mean", "", Param::real("", "")).range(1, 3).or_single(),
      Param::table("zone", "", {Param::text("name", "").required()}),
      Param::location("uri", ""),
      Param::time("start", "")};
  struct Case {
    const char* key;
    Setting given;
    Setting expected;
    const char* problem = "";
  };
  const std::int64_t march_ns = 1'772'357'400'000'000'000;
  const std::vector<Case> cases{
      {"gain", 2, 2.0},
      {"mean", 3, Setting::List{3.0}},
      {"uri", "a b.mp4", "/etc/a b.mp4"},
      {"uri", "rtsp://host/a", "rtsp://host/a"},
      {"start", "2026-03-01T09:30:00Z", march_ns},
      {"start", "2026-03-01 10:30:00.25+01:00", march_ns + 250'000'000},
      {"width", 0, 640, "t.width: must be from 1 to 8192, not 0"},
      {"width", 1.5, 640, "t.width: must be a whole number, not a real number"},
      {"widht", 1, {}, "t.widht: unknown key; did you mean \"width\"?"},
      {"gain", std::nan(""), {}, "t.gain: must be a finite number"},
      {"fit", "corp", {}, "t.fit: must be one of stretch, crop; did you mean \"crop\"?"},
      {"mean", Setting::List{1, "x"}, {}, "t.mean[1]: must be a number, not text"},
      {"zone", Setting::Table{}, {}, "t.zone.name: is required"},
      {"start",
       "2026-02-30T00:00:00Z",
       {},
       "t.start: must be a date and time from 1970 to 2200, such as 2026-03-01T09:30:00Z"}};
  for (const Case& each : cases) {
    std::vector<Problem> problems;
    const Setting checked =
        ParamChecker("/etc", problems).check(params, Setting::Table{{each.key, each.given}}, "t");
    std::string text;
    for (const Problem& problem : problems) text += problem.key + ": " + problem.message;
    EXPECT_EQ(text, each.problem);
    EXPECT_TRUE(checked[each.key] == each.expected) << each.key;
  }
}

TEST(StageGraph, RefusesWhatCannotRun) {
  const std::vector<std::pair<std::vector<StageEntry>, const char*>> cases{
      {{{"toy"}, {"toy"}}, "toy.name: another stage is named \"toy\"; give this one a name"},
      {{{"toy", {}, "health"}}, "health.name: \"health\" is reserved"},
      {{{"toy", {}, "a", {"sorce"}}, {"tally"}},
       "a.inputs: no stage is named \"sorce\"; did you mean \"source\"?"},
      {{{"toy", {}, "a", {"c"}}, {"toy", {}, "b"}, {"toy", {}, "c"}},
       "b.inputs: the stages form a cycle: a -> b -> c -> a"},
      {{{"tally"}}, "tally.inputs: tally takes objects or values, but the source gives samples"},
      {{{"toy", {}, "a"}, {"tally"}, {"toy"}},
       "toy.inputs: toy runs on the device and cannot read the host stage \"tally\""},
      {{{"toy_tensor"}, {"toy", {{"when", "toy_tensor"}}}},
       "toy.when: must name a stage that finds objects on the device, such as motion or detect, "
       "and \"toy_tensor\" does not"},
      {{{"toy", {}, "a"}, {"toy", {{"when", "a"}}, "b"}, {"toy", {{"state", true}}, "c"}},
       "c.inputs: c keeps state from item to item, so it cannot run behind a \"when\""}};
  for (const auto& [stages, message] : cases) {
    try {
      build_graph(toys(), kToySamples, stages);
      ADD_FAILURE() << "accepted: " << message;
    } catch (const std::invalid_argument& error) {
      EXPECT_STREQ(error.what(), message);
    }
  }
}

TEST(StageGraph, SortsStagesAndJoinsGatedBranches) {
  const StageGraph graph = build_graph(toys(), kToySamples,
                                       {{"toy", {}, "join", {"left", "right"}},
                                        {"toy", {{"when", "gate"}}, "left", {"source"}},
                                        {"toy", {{"when", "gate"}}, "right", {"source"}},
                                        {"toy", {}, "gate", {"source"}}});
  std::string order;
  for (const auto& node : graph.nodes) order += concat(node.name, node.segment, ' ');
  EXPECT_EQ(order, "gate0 left1 right2 join3 ");
  EXPECT_EQ(graph.segments.back().after, (std::vector<std::size_t>{1, 2}));
}

TEST(Arena, KeepsBlocksApartAndWithinTheBudgetAndJoinsThemAgain) {
  const auto budget = std::make_shared<Budget>();
  budget->limit_bytes = std::size_t{40} << 20;
  const auto arena = std::make_shared<Arena>(open_cpu_device(), MemoryKind::pinned, budget);
  std::minstd_rand random(1);
  std::vector<Block> blocks(32);
  for (int round = 0; round < 2000; ++round) {
    Block& block = blocks[random() % blocks.size()];
    block = arena->take(random() % 300'000);
    ASSERT_EQ(std::ranges::count_if(blocks,
                                    [&](const Block& other) {
                                      return other.data() < block.data() + block.size() &&
                                             block.data() < other.data() + other.size();
                                    }),
              1);
  }
  EXPECT_THROW(arena->take(budget->limit_bytes), OutOfMemory);
  blocks.clear();
  EXPECT_EQ(arena->lent_bytes(), 0);
  EXPECT_EQ(arena->take(budget->limit_bytes).size(), budget->limit_bytes);
}

TEST(Arena, KeepsSmallBlocksOutOfTheChunksOfFrames) {
  const auto budget = std::make_shared<Budget>();
  const auto arena = std::make_shared<Arena>(open_cpu_device(), MemoryKind::pinned, budget);
  const Block first = arena->take(1024);
  const std::size_t calm_bytes = budget->used_bytes;
  std::vector<Block> frames(39);
  for (Block& frame : frames) frame = arena->take(std::size_t{3} << 20);
  const Block second = arena->take(1024);
  frames.clear();
  arena->free_unused_chunks();
  EXPECT_EQ(budget->used_bytes, calm_bytes);
}

TEST(Trimmer, GivesBackWhatARushLeftAndKeepsWhatIsInUse) {
  const auto budget = std::make_shared<Budget>();
  const auto arena = std::make_shared<Arena>(open_cpu_device(), MemoryKind::pinned, budget);
  const auto pictures = std::make_shared<PicturePool>(arena, arena, budget);
  constexpr std::size_t kPicture = std::size_t{4} << 20;
  const Ref<Slot> kept = pictures->lend(kPicture, false);
  kept->memory.back() = std::byte{7};
  const std::size_t calm_bytes = budget->used_bytes;
  std::vector<Ref<Slot>> rush(40);
  for (Ref<Slot>& slot : rush) slot = pictures->lend(kPicture, false);
  rush.clear();
  const std::size_t peak_bytes = budget->used_bytes;
  ASSERT_GT(peak_bytes, 40 * kPicture);
  pictures->release();
  arena->free_idle_chunk(steady_ns() - 60 * kNsPerSecond);
  EXPECT_EQ(budget->used_bytes, peak_bytes) << "it has only just been used";

  for (int count = 0; count < 40; ++count) rush.push_back(pictures->lend(kPicture, false));
  rush.clear();
  const Trimmer trimmer({arena}, pictures, 1'000'000);
  EXPECT_TRUE(eventually([&] {
    pictures->lend(kPicture, false);
    return budget->used_bytes == calm_bytes;
  }));
  EXPECT_EQ(kept->memory.back(), std::byte{7});
}

TEST(SlotPool, LendsSlotsInTurnWhichMayOutliveIt) {
  const auto arena =
      std::make_shared<Arena>(open_cpu_device(), MemoryKind::pinned, std::make_shared<Budget>());
  constexpr std::size_t kLarge = std::size_t{1} << 20;
  Ref<Slot> kept;
  {
    SlotPool pool(arena);
    const std::byte* first = pool.acquire(1024)->memory.data();
    for (std::size_t turn = 1; turn < 200; ++turn) {
      ASSERT_EQ(pool.acquire(1000)->memory.data(), first + turn % 64 * 1024);
    }
    kept = pool.acquire(kLarge);
    pool.acquire(kLarge);
    EXPECT_EQ(arena->lent_bytes(), 2 * kLarge) << "slots of the old size go to the arena";
  }
  EXPECT_EQ(arena->lent_bytes(), kLarge);
  kept.reset();
  EXPECT_EQ(arena->lent_bytes(), 0);
}

}  // namespace
}  // namespace penstock::test
