// Every way of decoding gives FFmpeg's pictures. On the CPU, libavcodec stands in for the GPU's
// decoders, so the pool's lending and moving are tested there too.

#include <cstdlib>
#include <thread>

#include "pipeline/memory/picture_pool.hpp"
#include "plugins/media/decoders/seat.hpp"
#include "plugins/media/decoders/seat_trial.hpp"
#include "plugins/sources/video/video.hpp"
#include "tests/plugins/video_fixture.hpp"
#include "tests/support/harness.hpp"

namespace penstock {
namespace {

struct Film {
  std::string name;
  std::string encoder;
  std::vector<std::string> sizes{"320x180"};  ///< Of its parts, which are joined as they are.
  int tolerance = 0;                          ///< Where the standard leaves rounding open.
  bool is_on_every_gpu = true;
  bool is_paced = false;  ///< Its packets come one by one, as a camera's do.
};

constexpr int kPartFrames = 40;

const std::vector<Film>& films() {
  const std::string x264 = "libx264 -preset veryfast -g 12 -sc_threshold 0 ";
  const std::string x265 = "libx265 -preset ultrafast -x265-params log-level=none:keyint=12:";
  const std::string vp9 = "libvpx-vp9 -deadline realtime -cpu-used 8 -g 12 ";
  static const std::vector<Film> all{
      {"plain.mp4", x264 + "-bf 0"},
      {"b-frames.mp4", x264 + "-bf 3 -b_strategy 0", {"322x182"}},
      {"references.mkv", x264 + "-bf 0 -refs 3 -vf scroll=h=0.02"},
      {"plain-265.mkv", x265 + "bframes=0:ref=3:open-gop=0"},
      {"open.mkv", x264 + "-bf 4 -b_strategy 0 -x264-params open-gop=1"},
      {"unstamped.h264", x264 + "-bf 3 -b_strategy 0", {"320x180", "640x360", "256x144"}},
      {"interlaced.ts", x264 + "-flags +ildct+ilme", {"320x192"}},
      {"open.mp4", x265 + "bframes=4:b-adapt=0:open-gop=1"},
      {"sizes.h265", x265 + "bframes=3:open-gop=0", {"320x180", "256x144"}},
      {"deep.mkv", x265 + "open-gop=0 -pix_fmt yuv420p10le"},
      {"444.mkv", x265 + "open-gop=0 -pix_fmt yuv444p"},
      {"deep-444.mkv", x265 + "open-gop=0 -pix_fmt yuv444p10le"},
      {"vp9.webm", vp9},
      {"hidden.webm", "libvpx-vp9 -cpu-used 5 -g 20 -auto-alt-ref 1 -lag-in-frames 16"},
      {"deep.webm", vp9 + "-pix_fmt yuv420p10le"},
      {"vp8.webm", "libvpx -deadline realtime -g 12"},
      {"mpeg2.ts", "mpeg2video -g 12 -bf 2 -q:v 4", {"320x180"}, 3},
      {"mpeg4.mp4", "mpeg4 -g 12 -bf 2 -q:v 4", {"320x192"}, 4, false},
      {"420.mjpeg", "mjpeg -q:v 4 -pix_fmt yuvj420p", {"320x180", "250x142"}, 2},
      {"422.avi", "mjpeg -q:v 4 -pix_fmt yuvj422p -huffman default", {"320x180"}, 2},
      {"av1.mkv", "libaom-av1 -usage realtime -cpu-used 8 -g 12", {"320x180"}, 0, false},
      {"422.mp4", x264 + "-pix_fmt yuv422p", {"320x180"}, 0, false},
  };
  return all;
}

std::vector<Film> films_on_every_gpu() {
  std::vector<Film> chosen;
  std::ranges::copy_if(films(), std::back_inserter(chosen), &Film::is_on_every_gpu);
  return chosen;
}

void ffmpeg(const std::string& arguments) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread changes the environment.
  if (std::system(("ffmpeg -nostdin -v error -y " + arguments).c_str()) != 0) {
    throw std::runtime_error("ffmpeg failed: " + arguments);
  }
}

/// The films and the luma that FFmpeg gets of each, rounded to 8 bits. They are made once.
struct Footage {
  Footage() {
    for (const Film& film : films()) {
      const bool is_deep = film.encoder.find("10le") != std::string::npos;
      std::string joined;
      for (const std::string& size : film.sizes) {
        const std::string part = folder.path("part-" + film.name);
        ffmpeg(concat("-f lavfi -i testsrc2=rate=25:size=", size, " -frames:v ", kPartFrames,
                      " -pix_fmt yuv420p -c:v ", film.encoder, ' ', part));
        ffmpeg(concat("-i ", part, " -fps_mode passthrough -vf extractplanes=y -f rawvideo ",
                      folder.path("luma")));
        joined += folder.read("part-" + film.name);
        const std::string bytes = folder.read("luma");
        for (std::size_t at = 0; at < bytes.size(); at += is_deep ? 2 : 1) {
          const int low = static_cast<std::uint8_t>(bytes[at]);
          const int value = is_deep ? std::min((low + 256 * bytes[at + 1] + 2) / 4, 255) : low;
          luma[film.name].push_back(static_cast<std::uint8_t>(value));
        }
      }
      folder.write(film.name, joined);
    }
  }

  ScratchFolder folder;
  std::map<std::string, std::vector<std::uint8_t>> luma;
};

/// It may give up after so many packets, as a GPU's decoder might.
class PretendDecoder final : public media::Decoder {
 public:
  PretendDecoder(int packets, std::chrono::seconds delay) : packets_(packets), delay_(delay) {}

  std::string name(const media::Coding& /*coding*/) const override { return "nv-pretend"; }
  void decode(const media::CodedFrame& frame, media::PictureTaker& taker) override {
    std::this_thread::sleep_for(std::exchange(delay_, {}));
    // A new size gets the GPU another try, perhaps with too few packets left to tire it.
    const bool ends_part = packets_ > 0 && frame.number % kPartFrames == kPartFrames - 1;
    if (packets_-- == 0 || ends_part) throw media::DecoderRefusal("it is tired");
    decoder_->decode(frame, taker);
  }
  void drain(media::PictureTaker& taker) override { decoder_->drain(taker); }
  void abandon() noexcept override { decoder_->abandon(); }

 private:
  int packets_;
  std::chrono::seconds delay_;  ///< Of its first packet.
  std::unique_ptr<media::Decoder> decoder_ = media::make_software_decoder();
};

struct PretendSession final : media::Session {
  using Make = std::function<std::unique_ptr<media::Decoder>()>;

  explicit PretendSession(Make its_make) : make(std::move(its_make)) {}
  std::unique_ptr<media::Decoder> make_decoder(media::Seating /*seating*/,
                                               std::uint32_t /*seat*/) override {
    return make();
  }

  Make make;
};

media::GpuDecoders pretend_gpu(int packets, std::chrono::seconds delay = {}) {
  const auto make = [=] { return std::make_unique<PretendDecoder>(packets, delay); };
  return {make, [make] { return std::make_unique<PretendSession>(make); }, "", 1e12};
}

class Ways : public test::OnDevice {
 protected:
  struct Run {
    Film film;
    FakeIngest ingest;
    std::vector<std::uint8_t> luma;
    std::set<Decoding> decodings;
    std::string error;
  };

  std::shared_ptr<media::DecoderPool> make_pool(DecoderLimits limits, int packets = -1) const {
    const auto pretend = [packets](int /*gpu*/) { return pretend_gpu(packets); };
    auto pool = std::make_shared<media::DecoderPool>(
        device->is_gpu() && packets < 0 ? media::DecoderPool::Finders{}
                                        : media::DecoderPool::Finders{pretend, pretend});
    pool->set_limits(limits);
    return pool;
  }

  std::shared_ptr<PicturePool> make_memory() const {
    const auto budget = std::make_shared<Budget>();
    return std::make_shared<PicturePool>(
        std::make_shared<Arena>(device, MemoryKind::pinned, budget),
        std::make_shared<Arena>(device, MemoryKind::device, budget), budget);
  }

  /// Plays the films all at once, and compares each with FFmpeg.
  std::list<Run> play(const std::shared_ptr<media::DecoderPool>& pool, bool is_live,
                      const std::vector<Film>& chosen) const {
    static const Footage footage;
    const auto memory = make_memory();
    std::list<Run> runs;
    {
      std::vector<std::jthread> threads;
      for (const Film& film : chosen) {
        Run& run = runs.emplace_back(film);
        run.ingest.cuda_index = 0;
        run.ingest.always_blocks = !film.is_paced;
        run.ingest.pictures = memory;
        run.ingest.on_commit = [&run](const auto& commit) { return take(run, commit); };
        const std::string path = footage.folder.path(film.name);
        const std::string paced = "filesrc location=" + path + " ! parsebin ! identity sync=true";
        const Setting::Table params{
            {film.is_paced ? "launch" : "uri", film.is_paced ? paced : path}, {"live", is_live}};
        threads.emplace_back([&run, source = make_plugin(video_type(pool), params)] {
          try {
            source->run(run.ingest, {});
          } catch (const std::exception& error) {
            run.error = error.what();
          }
        });
      }
    }
    for (const Run& run : runs) check(run, footage.luma.at(run.film.name), is_live);
    return runs;
  }

 private:
  static bool take(Run& run, const FakeIngest::Commit& commit) {
    const auto& format = std::get<FrameFormat>(commit.format);
    std::vector<std::uint8_t> bytes(commit.item.bytes);
    commit.item.slot->read(commit.item.data, std::as_writable_bytes(std::span(bytes)));
    for (std::size_t row = 0; row < format.height; ++row) {
      const std::uint8_t* start = &bytes[row * commit.item.planes.pitch[0]];
      run.luma.insert(run.luma.end(), start, start + format.width);
    }
    run.decodings.insert(run.ingest.decoding);
    return true;
  }

  static void check(const Run& run, const std::vector<std::uint8_t>& expected, bool is_live) {
    SCOPED_TRACE(run.film.name + " by " + run.ingest.decoder);
    ASSERT_EQ(run.error, "");
    ASSERT_EQ(run.ingest.commits.size(), kPartFrames * run.film.sizes.size());
    ASSERT_EQ(run.luma.size(), expected.size());
    int worst = 0;
    for (std::size_t at = 0; at < expected.size(); ++at) {
      worst = std::max(worst, std::abs(run.luma[at] - expected[at]));
    }
    EXPECT_LE(worst, run.film.tolerance);
    for (std::int64_t index = 0; const auto& commit : run.ingest.commits) {
      ASSERT_EQ(commit.item.position, index);
      ASSERT_FALSE(commit.item.damaged) << index;
      // Live input with no stamps goes by its arrival.
      if (!is_live) {
        ASSERT_NEAR(to_seconds(commit.item.pts_ns), static_cast<double>(index) * 0.04, 0.002)
            << index;
      }
      ++index;
    }
  }
};

PENSTOCK_ON_BOTH_DEVICES(Ways);

TEST_P(Ways, SessionsOfTheirOwn) {
  const auto pool = make_pool({.sessions = 64, .cores = 0});
  for (const bool is_live : {false, true}) {
    for (const Run& run : play(pool, is_live, films_on_every_gpu())) {
      EXPECT_TRUE(run.ingest.decoder.starts_with("nv")) << run.film.name;
      EXPECT_EQ(run.ingest.commits.at(0).item.on_device, device->is_gpu());
    }
  }
}

TEST_P(Ways, Software) {
  const auto pool = make_pool({.sessions = 0, .cores = 2});
  for (const Run& run : play(pool, true, films())) {
    const bool is_jpeg = run.film.encoder.starts_with("mjpeg");  // It needs no session.
    EXPECT_EQ(run.decodings, std::set{is_jpeg ? Decoding::own : Decoding::software});
  }
}

TEST_P(Ways, SharedSessions) {
  const auto pool = make_pool({.sessions = 2, .cores = 0});
  for (const bool is_live : {false, true}) {
    const auto has_shared = [](const Run& run) { return run.decodings.contains(Decoding::shared); };
    EXPECT_GT(std::ranges::count_if(play(pool, is_live, films_on_every_gpu()), has_shared), 8);
  }
  const DecoderStats stats = pool->stats().at(0);
  EXPECT_EQ(stats.decoder, "nvdec");
  EXPECT_EQ(stats.lent_sessions, 0);
  EXPECT_LE(stats.idle_sessions, 2);
}

TEST_P(Ways, StreamsSitInOneSessionPictureByPicture) {
  for (const std::string name : {"plain.mp4", "references.mkv", "b-frames.mp4", "open.mkv",
                                 "plain-265.mkv", "open.mp4", "deep.mkv"}) {
    const auto pool = make_pool({.sessions = 3, .cores = 0});
    Film film = *std::ranges::find(films(), name, &Film::name);
    film.is_paced = true;
    for (const Run& run : play(pool, true, std::vector(6, film))) {
      EXPECT_EQ(run.ingest.decoding, Decoding::own) << name;
    }
  }
}

TEST_P(Ways, StreamsThatDoNotSuitTheirSeatsLoseNothing) {
  std::vector<Film> chosen;
  for (const std::string name : {"unstamped.h264", "sizes.h265", "deep.mkv", "444.mkv"}) {
    chosen.insert(chosen.end(), 3, *std::ranges::find(films(), name, &Film::name));
  }
  play(make_pool({.sessions = 8, .cores = 0}), true, chosen);
}

TEST_P(Ways, TheTrialFindsASessionThatMixesItsSeatsUp) {
  struct Mixer final : media::Decoder {
    explicit Mixer(media::Decoder& its_one) : one(its_one) {}
    std::string name(const media::Coding& coding) const override { return one.name(coding); }
    void decode(const media::CodedFrame& frame, media::PictureTaker& taker) override {
      one.decode(frame, taker);
    }
    void drain(media::PictureTaker& /*taker*/) override {}
    void abandon() noexcept override {}

    media::Decoder& one;
  };
  const auto memory = make_memory();
  for (const media::Codec codec : {media::Codec::h264, media::Codec::h265}) {
    for (const media::TrialSize size : media::kTrialSizes) {
      SCOPED_TRACE(concat(name_of(codec), ' ', size.width));
      const auto sound = (device->is_gpu() ? media::find_nvdec(0) : pretend_gpu(-1)).make_session();
      EXPECT_TRUE(keeps_seats_apart(*sound, codec, size, *memory));
      const auto one = media::make_software_decoder();
      PretendSession mixing([&] { return std::make_unique<Mixer>(*one); });
      EXPECT_FALSE(keeps_seats_apart(mixing, codec, size, *memory));
    }
  }
}

TEST_P(Ways, APictureInASeatIsPatchedFromItsOwnStreamAlone) {
  for (const media::Codec codec : {media::Codec::h264, media::Codec::h265}) {
    const auto session = (device->is_gpu() ? media::find_nvdec(0) : pretend_gpu(-1)).make_session();
    EXPECT_TRUE(keeps_seats_apart(*session, codec, media::kTrialSizes.back(), *make_memory(), 3))
        << name_of(codec);
  }
}

TEST(SessionStore, ClosesWhatIsSpoiledOrNearlyEmptyToMakeRoom) {
  const media::GpuDecoders decoders = pretend_gpu(-1);
  media::SessionStore store(decoders, 3);
  const media::SessionKind kind{.seating = {4, 4}};
  std::vector<media::SessionStore::Ticket> tickets;
  while (auto ticket = store.lend(kind, false)) store.note_made(tickets.emplace_back(*ticket));
  ASSERT_EQ(tickets.size(), 12);
  for (const int gone : {0, 4, 5, 6}) store.give_back(tickets[gone], false, 0);
  EXPECT_FALSE(store.lend({}, false));

  store.make_room(2, steady_ns());
  EXPECT_TRUE(tickets[7].must_leave());
  EXPECT_FALSE(tickets[1].must_leave() || tickets[8].must_leave());
  store.give_back(tickets[7], false, 0);
  EXPECT_EQ(store.lend(kind, false)->entry, tickets[1].entry);
  EXPECT_TRUE(store.lend({}, false));

  store.give_back(tickets[8], true, 0);
  EXPECT_TRUE(tickets[9].must_leave());
  EXPECT_FALSE(store.lend(kind, false));
}

TEST(Seat, KeepsWhatIsLeanedOnOrUnshownAndNoMore) {
  media::Seat seat({.seats = 4, .pictures = 3}, 2);
  EXPECT_EQ(seat.place(9, {}, 0), 6);
  int first = 9;
  int unknown = 5;
  EXPECT_EQ(seat.place(0, std::array{&first, &unknown}, 0), 7);
  EXPECT_EQ(std::pair(first, unknown), std::pair(6, -1));
  int second = 0;
  EXPECT_EQ(seat.place(1, std::array{&second}, 1U << 6), 8);
  int third = 1;
  EXPECT_EQ(seat.place(2, std::array{&third}, 0), 6);
  EXPECT_EQ(seat.surface_of(9), -1);
  EXPECT_EQ(seat.place(3, {}, 7U << 6), std::nullopt);
}

TEST_P(Ways, ADriverThatIsSlowToLoadOrToMakeASessionCostsNoFrame) {
  using namespace std::chrono_literals;
  Film film = films().front();
  film.is_paced = true;
  for (const auto& delays : {std::pair{3s, 0s}, {0s, 3s}}) {
    const auto slow = [delays](int /*gpu*/) {
      std::this_thread::sleep_for(delays.first);
      return pretend_gpu(-1, delays.second);
    };
    play(std::make_shared<media::DecoderPool>(media::DecoderPool::Finders{slow, slow}), true,
         {film});
  }
}

TEST_P(Ways, AllAtOnceAndWhatTheGpuLacks) {
  play(make_pool({.sessions = 4, .cores = 1}), true, films());
}

TEST_P(Ways, SoftwareGoesOnWhereASessionGivesUp) {
  for (const int packets : {0, 7, 19}) {
    SCOPED_TRACE(packets);
    for (const Run& run : play(make_pool({.sessions = 64, .cores = 2}, packets), false, films())) {
      EXPECT_FALSE(run.ingest.decoder.starts_with("nv")) << run.film.name;
    }
  }
}

}  // namespace
}  // namespace penstock
