#include <gtest/gtest.h>

#include <bitset>
#include <fstream>

#include "plugins/sources/video/nvdec.hpp"
#include "tests/nvdec/mock.hpp"
#include "tests/plugins/video_fixture.hpp"

namespace penstock {
namespace {

class Nvdec : public Video {
 protected:
  /// GStreamer's cache knows the plugin as it was without a driver. Loading it adds the decoders.
  static void SetUpTestSuite() {
    gst::start();
    gst::load_nvdec();
    // This one leaves parsing to the driver.
    const gst::Handle<GstElementFactory> unmocked(gst_element_factory_find("nvh264dec"));
    if (has_element("nvh264sldec"))
      gst_plugin_feature_set_rank(GST_PLUGIN_FEATURE(unmocked.get()), 0);
    set_log_handler([](LogLevel, std::string_view text) { logged += concat(text, '\n'); });
  }

  Nvdec() {
    ingest_.cuda_index = 0;
    mock::contexts_made = 0;
    mock::refuses_decoders = false;
    mock::busy_ms = 0;
    logged.clear();
  }

  void SetUp() override {
    if (!has_element("nvh264sldec")) GTEST_SKIP() << "the mock is for GStreamer 1.22's decoders";
  }

  static std::string h264(int count, const std::string& format = "I420", int width = 320) {
    return concat("videotestsrc num-buffers=", count,
                  " ! video/x-raw,framerate=10/1,format=", format, ",width=", width,
                  ",height=240 ! x264enc speed-preset=superfast");
  }

  /// One raw stream after another.
  std::string joined(const std::string& first, const std::string& second) {
    const std::string as_bytes = " ! video/x-h264,stream-format=byte-stream";
    std::ofstream(folder_.path("both.h264"))
        << std::ifstream(record("1", first + as_bytes)).rdbuf()
        << std::ifstream(record("2", second + as_bytes)).rdbuf();
    return folder_.path("both.h264");
  }

  /// A letter for each commit: on the device, or in a slot.
  std::string places() const {
    std::string letters;
    for (const auto& commit : ingest_.commits) {
      letters += commit.item.on_device ? 'd' : commit.in_slot ? 's' : '?';
    }
    return letters;
  }

  static inline std::string logged;
  FakeIngest ingest_;
};

TEST_F(Nvdec, FramesStayOnTheDeviceInOurContext) {
  const std::string file = record("a.mp4", h264(5) + " ! mp4mux");
  ingest_.keep_slots = true;
  ASSERT_EQ(play({{"uri", file}, {"decode", "hardware"}}, ingest_), "");
  EXPECT_EQ(places(), "ddddd");
  EXPECT_TRUE(ingest_.decoder.starts_with("nvh264"));
  EXPECT_EQ(ingest_.copied_bytes, 0);
  EXPECT_EQ(mock::contexts_made, 0);
  EXPECT_EQ(logged, "");

  const Item& last = ingest_.commits.back().item;
  EXPECT_EQ(last.pts_ns, 400'000'000);
  EXPECT_EQ(last.planes.pitch[1], 512);
  EXPECT_EQ(last.planes.offset[1], 512 * 240);
  std::vector<std::byte> bytes(last.bytes);
  last.slot->read(last.data, bytes);
  EXPECT_EQ(bytes.at(512 * 359 + 319), std::byte{mock::kDecodedByte});
}

TEST_F(Nvdec, FramesThatOutlastTheirDecoderAreFreedOnAnotherThread) {
  ingest_.keep_slots = true;
  ASSERT_EQ(play({{"launch", h264(5)}}, ingest_), "");
  EXPECT_GE(mock::frames_allocated, 5);
  ingest_.commits.clear();
  while (mock::frames_allocated > 0) std::this_thread::yield();
  EXPECT_NE(mock::last_to_free.load(), std::this_thread::get_id());
}

TEST_F(Nvdec, DeepPicturesAreConvertedIntoSlots) {
  // GStreamer offers deep profiles of other codecs only, which the mock lacks.
  const std::string launch =
      concat("filesrc location=", record("a.mkv", h264(3, "I420_10LE") + " ! matroskamux"),
             " ! matroskademux ! capssetter caps=video/x-h264,profile=high ! nvh264sldec");
  ASSERT_EQ(play({{"launch", launch}}, ingest_), "");
  EXPECT_EQ(places(), "sss");
  EXPECT_EQ(ingest_.copied_bytes, 0);
}

TEST_F(Nvdec, SoftwareLeavesTheGpuAlone) {
  ASSERT_EQ(play({{"launch", h264(3)}, {"decode", "software"}}, ingest_), "");
  EXPECT_EQ(places(), "sss");
  EXPECT_EQ(logged, "");
}

TEST_F(Nvdec, AProfileThatItLacksIsDecodedInSoftwareOrRefused) {
  const std::string file = record("a.mkv", h264(2, "Y42B") + " ! matroskamux");
  const std::string reason = "NVDEC does not take video/x-h264, profile high-4:2:2, 320×240";
  ingest_.on_commit = [this](const auto&) { return ingest_.commits.size() < 5; };
  ASSERT_EQ(play({{"uri", file}, {"loop", true}}, ingest_), "");
  EXPECT_EQ(places(), "sssss");
  EXPECT_EQ(logged, "source \"\": decoding in software, since " + reason + '\n');
  EXPECT_EQ(play({{"uri", file}, {"decode", "hardware"}}, ingest_),
            "unsupported: decode is \"hardware\", but " + reason);
}

TEST_F(Nvdec, ASourceOnAnotherGpuDoesNotUseThisOnesDecoders) {
  ingest_.cuda_index = 1;
  ASSERT_EQ(play({{"launch", h264(2)}}, ingest_), "");
  EXPECT_EQ(places(), "ss");
  EXPECT_NE(logged.find("decoding in software"), std::string::npos);
}

TEST_F(Nvdec, AGpuWithNoRoomForADecoderCostsNoFrame) {
  const std::string file = record("a.mp4", h264(4) + " ! mp4mux");
  mock::refuses_decoders = true;
  ASSERT_EQ(play({{"uri", file}}, ingest_), "");
  EXPECT_EQ(places(), "ssss");
  EXPECT_NE(logged.find("decoding in software, since NVDEC failed"), std::string::npos);
  EXPECT_NE(play({{"uri", file}, {"decode", "hardware"}}, ingest_), "");
}

TEST_F(Nvdec, AGapBeforeTheFirstPictureCrashesNothing) {
  const std::string gaps = h264(3) + " ! h264parse ! identity drop-probability=1 ! nvh264dec";
  EXPECT_EQ(play({{"launch", gaps}}, ingest_), "unsupported: the input has no video");
}

TEST_F(Nvdec, KeepsAFullRangeThatIsAllAStreamSaysOfItsColours) {
  const std::string file = joined(h264(10), h264(2, "I420", 640));
  std::ifstream plain(file);
  std::string bits;
  for (char byte = 0; plain.get(byte);) bits += std::bitset<8>(byte).to_string();
  // x264enc always names its colours: a bit for the range, one that says so, and a byte thrice.
  const std::string_view named = "01000001100000011000000110";
  bits.replace(bits.find(named), named.size(), "10");
  std::ofstream edited(file);
  for (std::size_t at = 0; at < bits.size(); at += 8) {
    edited.put(static_cast<char>(std::bitset<8>(bits, at, 8).to_ulong()));
  }
  edited.close();

  ASSERT_EQ(play({{"uri", file}}, ingest_), "");
  EXPECT_EQ(places(), std::string(12, 'd'));
  std::string ranges;
  for (const auto& commit : ingest_.commits) {
    ranges += std::get<FrameFormat>(commit.format).full_range ? 'f' : 'l';
  }
  EXPECT_EQ(ranges, "ffffffffffll");
}

TEST_F(Nvdec, ACameraIsNotBlamedForItsDecoder) {
  mock::refuses_decoders = true;
  EXPECT_EQ(play({{"launch", h264(30)}, {"live", true}, {"decode", "hardware"}}, ingest_),
            "failed: cannot decode the input: nvh264sldec does not take the stream, or the GPU has "
            "no memory for it");
}

TEST_F(Nvdec, ACameraThatIsJoinedBetweenKeyframesBeginsAtTheNext) {
  const std::string joined_late =
      h264(10) +
      " key-int-max=6 tune=zerolatency ! video/x-h264,stream-format=avc"
      " ! identity drop-buffer-flags=discont ! h264parse ! video/x-h264,stream-format=byte-stream";
  ASSERT_EQ(play({{"launch", joined_late}, {"live", true}}, ingest_), "");
  EXPECT_EQ(places(), "dddd");
}

TEST_F(Nvdec, AWaitForTheDriverIsNoStallOfTheCamera) {
  std::string camera = h264(-1) + " tune=zerolatency ! video/x-h264,stream-format=byte-stream";
  camera.insert(camera.find(' '), " is-live=true");
  mock::busy_ms = 2000;
  ingest_.on_commit = [](const auto&) { return false; };
  EXPECT_EQ(play({{"launch", camera}, {"stall_timeout_s", 1.5}}, ingest_), "");
  EXPECT_EQ(places(), "d");
}

TEST_F(Nvdec, FollowsAChangeOfSize) {
  ASSERT_EQ(play({{"uri", joined(h264(4), h264(3, "I420", 640))}}, ingest_), "");
  EXPECT_EQ(places(), "ddddddd");
  EXPECT_EQ(std::get<FrameFormat>(ingest_.commits[3].format).width, 320);
  EXPECT_EQ(std::get<FrameFormat>(ingest_.commits[4].format).width, 640);
}

TEST_F(Nvdec, AFileThatTurnsToAProfileThatItLacksGivesEachFrameOnce) {
  ASSERT_EQ(play({{"uri", joined(h264(20), h264(3, "Y444", 640))}}, ingest_), "");
  ASSERT_EQ(ingest_.commits.size(), 23);
  EXPECT_TRUE(places().starts_with("ddd") && places().ends_with("sss")) << places();
  EXPECT_EQ(std::get<FrameFormat>(ingest_.commits[19].format).width, 320);
  EXPECT_EQ(std::get<FrameFormat>(ingest_.commits[20].format).width, 640);
  EXPECT_EQ(ingest_.commits.back().item.pts_ns, 2'200'000'000);
}

TEST_F(Nvdec, ACameraGoesOnInSoftwareAndTriesAgainAtItsNextConnection) {
  const auto source = make_plugin(type(), {{"launch", h264(3)}, {"live", true}});
  mock::refuses_decoders = true;
  source->run(ingest_, {});
  mock::refuses_decoders = false;
  source->run(ingest_, {});
  EXPECT_EQ(places(), "sssddd");
}

}  // namespace
}  // namespace penstock
