#include <cstdlib>
#include <set>
#include <thread>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/shape.hpp"
#include "tests/plugins/video_fixture.hpp"

namespace penstock {
namespace {

constexpr std::int64_t kMs = 1'000'000;

FrameFormat format_of(const FakeIngest::Commit& commit) {
  return std::get<FrameFormat>(commit.format);
}

std::vector<std::int64_t> pts_ms(const FakeIngest& ingest) {
  std::vector<std::int64_t> all;
  for (const auto& commit : ingest.commits) all.push_back(commit.item.pts_ns / kMs);
  return all;
}

/// The bytes of the bottom right pixel, plane by plane; -1 for one outside the item.
std::vector<int> last_pixel(const FakeIngest::Commit& commit, const std::vector<int>& plane_bytes) {
  const Item& item = commit.item;
  std::vector<int> values;
  for (std::size_t plane = 0; plane < plane_bytes.size(); ++plane) {
    const std::size_t x = (format_of(commit).width - 1) / (plane > 0 ? 2 : 1);
    const std::size_t y = (format_of(commit).height - 1) / (plane > 0 ? 2 : 1);
    for (int byte = 0; byte < plane_bytes[plane]; ++byte) {
      const std::size_t at = item.planes.offset.at(plane) + y * item.planes.pitch.at(plane) +
                             x * plane_bytes[plane] + byte;
      values.push_back(at < item.bytes ? static_cast<int>(item.data[at]) : -1);
    }
  }
  return values;
}

TEST_F(Video, EveryFormatArrivesInASlotWithNoCopy) {
  using enum PixelFormat;
  struct Case {
    const char* format;
    PixelFormat pixels;
    std::vector<int> plane_bytes, red;
  };
  const std::vector<int> yuv{81, 90, 240};
  for (const Case& each : std::initializer_list<Case>{
           {"NV12", nv12, {1, 2}, yuv},
           {"I420", i420, {1, 1, 1}, yuv},
           {"YV12", i420, {1, 1, 1}, yuv},
           {"RGB", rgb, {3}, {255, 0, 0}},
           {"BGR", bgr, {3}, {0, 0, 255}},
           {"RGBA", rgbx, {4}, {255, 0, 0, 255}},
           {"BGRA", bgrx, {4}, {0, 0, 255, 255}},
           {"ARGB", xrgb, {4}, {255, 255, 0, 0}},
           {"ABGR", xbgr, {4}, {255, 0, 0, 255}},
           {"GRAY8", gray, {1}, {81}},
           // These are converted.
           {"Y444", i420, {1, 1, 1}, yuv},
           {"Y42B", i420, {1, 1, 1}, yuv},
           {"GBR", rgb, {3}, {255, 0, 0}},
           {"GRAY16_LE", gray, {1}, {81}},
       }) {
    SCOPED_TRACE(each.format);
    FakeIngest ingest;
    ingest.keep_slots = true;
    const std::string launch = concat("videotestsrc pattern=red num-buffers=3 ! ",
                                      "video/x-raw,width=33,height=17,format=", each.format);
    ASSERT_EQ(play({{"launch", launch}}, ingest), "");
    ASSERT_EQ(ingest.commits.size(), 3);
    EXPECT_EQ(ingest.copied_bytes, 0);
    for (const auto& commit : ingest.commits) {
      EXPECT_TRUE(commit.in_slot && !commit.was_live && !commit.restarted);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(commit.item.data) % 16, 0);
      EXPECT_EQ(format_of(commit).pixels, each.pixels);
      EXPECT_EQ(last_pixel(commit, each.plane_bytes), each.red);
    }
  }
}

TEST_F(Video, SlotsAreReusedButNotWhileHeldAndOutliveTheSource) {
  const auto distinct = [](const FakeIngest& ingest) {
    std::set<const std::byte*> places;
    for (const auto& commit : ingest.commits) places.insert(commit.item.data);
    return places.size();
  };
  FakeIngest releasing;
  play({{"launch", frames(50)}}, releasing);
  EXPECT_EQ(distinct(releasing), 1);

  FakeIngest holding;
  holding.keep_slots = true;
  play({{"launch", frames(50)}}, holding);
  EXPECT_EQ(distinct(holding), 50);
  EXPECT_EQ(holding.lent->slots.size(), 50);
  std::thread([&] { holding.commits.clear(); }).join();
  EXPECT_EQ(holding.lent->slots.size(), 0);
}

TEST_F(Video, CopiesAreCounted) {
  constexpr std::size_t kBytes = 20 * 320 * 240 * 3 / 2;
  struct Case {
    const char* rest;
    std::size_t least_bytes, most_bytes;
  };
  // A decoder's frames may be padded.
  for (const Case& each : std::initializer_list<Case>{
           {" ! queue", 0, 0},
           {" ! jpegenc ! jpegdec", 0, 0},
           {" ! jpegenc", kBytes, kBytes},
           {" ! identity drop-allocation=true", kBytes, kBytes},
           {" ! vp8enc deadline=1", kBytes, kBytes},
           {" ! openh264enc ! h264parse", kBytes, kBytes * 3 / 2},
       }) {
    SCOPED_TRACE(each.rest);
    FakeIngest ingest;
    ASSERT_EQ(play({{"launch", frames(20) + each.rest}}, ingest), "");
    EXPECT_EQ(std::ranges::count_if(ingest.commits, &FakeIngest::Commit::in_slot), 20);
    EXPECT_GE(ingest.copied_bytes, each.least_bytes);
    EXPECT_LE(ingest.copied_bytes, each.most_bytes);
  }
}

TEST_F(Video, ColourAndOrientationComeFromTheStream) {
  using enum ColorMatrix;
  using enum Orientation;
  struct Case {
    std::string rest;
    int rotate;
    ColorMatrix matrix;
    bool full_range;
    Orientation orientation;
  };
  const std::string tag = " ! taginject tags=image-orientation=";
  for (const Case& each : std::initializer_list<Case>{
           {",height=576", 0, bt601, false, upright},
           {",height=578", 270, bt709, false, rotate_270},
           {",height=720,colorimetry=bt601", 0, bt601, false, upright},
           {",colorimetry=bt2020", 0, bt2020, false, upright},
           {",colorimetry=1:3:5:1", 0, bt709, true, upright},
           {tag + "rotate-90", 0, bt601, false, rotate_90},
           {tag + "rotate-270", 180, bt601, false, rotate_90},
           {tag + "flip-rotate-0", 90, bt601, false, transverse},
           {tag + "flip-rotate-180", 90, bt601, false, transpose},
       }) {
    if (each.rest.starts_with(tag) && !has_element("taginject")) {
      GTEST_SKIP() << "GStreamer has no taginject";
    }
    SCOPED_TRACE(each.rest);
    FakeIngest ingest;
    ASSERT_EQ(play({{"launch", frames(1, each.rest)}, {"rotate", each.rotate}}, ingest), "");
    const FrameFormat format = format_of(ingest.commits.at(0));
    EXPECT_EQ(format.matrix, each.matrix);
    EXPECT_EQ(format.full_range, each.full_range);
    EXPECT_EQ(format.orientation, each.orientation);
  }
}

TEST_F(Video, ALoopGoesOnFromTheEndWhateverTheFileIsCalled) {
  const std::string path = record("a b'\"!%20#é\xff.mkv", frames(3) + " ! jpegenc ! matroskamux");
  const gst::Handle<gchar> uri(g_filename_to_uri(path.c_str(), nullptr, nullptr));
  for (const std::string& location : {path, std::string(uri.get())}) {
    FakeIngest ingest;
    ingest.on_commit = [&](const auto&) { return ingest.commits.size() < 7; };
    ASSERT_EQ(
        play({{"uri", location}, {"loop", true}, {"start_time", "1970-01-01T00:00:05Z"}}, ingest),
        "");
    EXPECT_EQ(pts_ms(ingest), (std::vector<std::int64_t>{0, 100, 200, 300, 400, 500, 600}));
    for (const auto& commit : ingest.commits) {
      EXPECT_EQ(commit.item.time_ns, 5000 * kMs + commit.item.pts_ns);
      EXPECT_EQ(commit.restarted, commit.item.pts_ns > 0 && commit.item.pts_ns % (300 * kMs) == 0);
    }
    EXPECT_EQ(ingest.decoder, "jpegdec");
    EXPECT_FALSE(ingest.live);
  }
}

TEST_F(Video, PacketsAreTappedAheadOfTheirFramesAndOnTheSameTimeline) {
  if (!has_element("x264enc")) GTEST_SKIP() << "GStreamer has no x264enc";
  if (!has_element("avdec_h264")) GTEST_SKIP() << "GStreamer has no libav decoders";
  const std::string encoder = " ! x264enc bframes=2 b-adapt=false key-int-max=6 ! h264parse";
  const std::string path = record("b.mp4", frames(12) + encoder + " ! mp4mux");
  const std::string live = "videotestsrc is-live=true num-buffers=12 ! video/x-raw,framerate=50/1";
  for (const Setting::Table& params : {Setting::Table{{"uri", path}, {"rotate", 90}},
                                       {{"launch", live + encoder}, {"rotate", 90}}}) {
    const auto source = make_plugin(type(), params);
    FakeIngest ingest;
    ingest.records_packets = true;
    source->run(ingest, {});
    source->run(ingest, {});
    ASSERT_EQ(ingest.commits.size(), 24);
    ASSERT_EQ(ingest.taps.size(), 24);
    std::set<std::size_t> shown;
    for (std::size_t i = 0; i < 24; ++i) {
      const Packet& packet = *ingest.taps[i].packet;
      const auto commit = std::ranges::find(ingest.commits, packet.pts_ns,
                                            [](const auto& each) { return each.item.pts_ns; });
      ASSERT_NE(commit, ingest.commits.end()) << i;
      const std::size_t index = commit - ingest.commits.begin();
      shown.insert(index);
      EXPECT_LE(ingest.taps[i].commits_before, index);
      EXPECT_TRUE(ingest.live || packet.time_ns == commit->item.time_ns);
      EXPECT_LE(packet.dts_ns.value(), packet.pts_ns);
      EXPECT_EQ(packet.is_keyframe, i % 6 == 0);
      EXPECT_EQ(packet.orientation, Orientation::rotate_90);
      EXPECT_TRUE(!packet.bytes.empty() && packet.caps->starts_with("video/x-h264"));
      EXPECT_EQ(packet.caps == ingest.taps[0].packet->caps, i < 12);
    }
    EXPECT_EQ(shown.size(), 24);
  }
}

TEST_F(Video, MaxFpsThinsOutEvenly) {
  for (const auto& [max_fps, expected] : std::map<double, std::vector<std::int64_t>>{
           {2, {0, 500}}, {4, {0, 300, 500}}, {10, {0, 100, 200, 300, 400, 500}}}) {
    FakeIngest ingest;
    play({{"launch", frames(6)}, {"max_fps", max_fps}}, ingest);
    EXPECT_EQ(pts_ms(ingest), expected);
  }
}

TEST_F(Video, RealtimeIsNoFasterThanTheFile) {
  FakeIngest ingest;
  const std::int64_t before_ns = steady_ns();
  play({{"launch", frames(3)}, {"realtime", true}}, ingest);
  EXPECT_GE(steady_ns() - before_ns, 200 * kMs);
  EXPECT_EQ(ingest.commits.size(), 3);
}

TEST_F(Video, LiveInputSaysSoFirstAndGoesOnWhenRunAgain) {
  const auto source =
      make_plugin(type(), {{"launch", "videotestsrc is-live=true num-buffers=2"}, {"loop", true}});
  FakeIngest ingest;
  source->run(ingest, {});
  source->run(ingest, {});
  ASSERT_EQ(ingest.commits.size(), 4);
  EXPECT_TRUE(ingest.commits[0].was_live);
  EXPECT_EQ(ingest.commits[0].item.pts_ns, 0);
  EXPECT_EQ(ingest.commits[0].item.time_ns, 0);
  EXPECT_TRUE(ingest.commits[2].restarted);
  EXPECT_GT(ingest.commits[2].item.pts_ns, ingest.commits[1].item.pts_ns);
}

TEST_F(Video, AStopEndsTheRunAndFreesAllSlots) {
  // The second frame is due in a day.
  const Setting::Table slow{{"launch", "videotestsrc ! video/x-raw,framerate=1/86400"},
                            {"realtime", true}};
  FakeIngest ingest;
  std::stop_source stop;
  std::jthread stopper;
  ingest.on_commit = [&](const auto&) {
    stopper = std::jthread([&] { stop.request_stop(); });
    return true;
  };
  EXPECT_EQ(play(slow, ingest, stop.get_token()), "");
  EXPECT_EQ(play(slow, ingest, stop.get_token()), "");
  EXPECT_EQ(ingest.commits.size(), 1);
  EXPECT_EQ(ingest.lent->slots.size(), 0);
}

TEST_F(Video, RealFilesGiveAllTheirFrames) {
  const char* data = std::getenv("PENSTOCK_TEST_DATA");
  if (!data) GTEST_SKIP() << "PENSTOCK_TEST_DATA is not set";
  if (!has_element("avdec_h264")) GTEST_SKIP() << "GStreamer has no libav decoders";
  struct Case {
    const char* file;
    std::size_t frames;
    std::uint32_t width, height;
  };
  for (const Case& each : std::initializer_list<Case>{
           {"video/book.mkv", 109, 640, 480},
           {"video/bottle-detection.mp4", 1189, 640, 360},
           {"video/car-detection.mp4", 377, 768, 432},
           {"formats/bbb_176x144_128kbps_15fps_h263.3gp", 15, 176, 144},
           {"formats/bbb_800x640_768kbps_30fps_avc_2b_firstpts_10_sec.mp4", 120, 800, 640},
           {"formats/bear-vp9-odd-dimensions.webm", 30, 161, 121},
           {"formats/bt601.mov", 30, 640, 428},
           {"formats/h265_bframes.mp4", 30, 854, 480},
           {"formats/resolution_change_500frames-vp9.ivf", 500, 640, 360},
           {"formats/roadtrip-vp92-10bit.webm", 72, 426, 240},
           {"formats/sample.flv", 30, 1080, 720},
           {"formats/sample_android_slow_motion.mp4", 7, 1280, 720},
           {"formats/sample_av1.mp4", 30, 1080, 720},
           {"formats/sample_h262_mpeg_audio.ts", 3, 640, 426},
           {"formats/sample_h265.ts", 30, 854, 480},
           {"formats/sample_rotate_and_reflect.mp4", 30, 720, 1080},
           {"formats/test-25fps-interlaced.h264", 250, 320, 240},
           {"formats/test-25fps.h264", 250, 320, 240},
           {"formats/test-25fps.vp8", 250, 320, 240},
       }) {
    SCOPED_TRACE(each.file);
    FakeIngest ingest;
    ASSERT_EQ(
        play({{"uri", std::filesystem::absolute(concat(data, '/', each.file)).string()}}, ingest),
        "");
    ASSERT_EQ(ingest.commits.size(), each.frames);
    const Geometry upright = geometry_of(ingest.commits[0].format);
    EXPECT_EQ(upright.width, each.width);
    EXPECT_EQ(upright.height, each.height);
    EXPECT_EQ(ingest.commits[0].item.pts_ns, 0);
    EXPECT_TRUE(std::ranges::is_sorted(pts_ms(ingest)));
    EXPECT_TRUE(std::ranges::all_of(ingest.commits, &FakeIngest::Commit::in_slot));
    EXPECT_EQ(ingest.lent->slots.size(), 0);
  }
}

}  // namespace
}  // namespace penstock
