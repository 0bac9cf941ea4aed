#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "plugins/sources/gstreamer/credentials.hpp"
#include "plugins/sources/gstreamer/input.hpp"
#include "plugins/sources/gstreamer/secrets.hpp"
#include "tests/plugins/video_fixture.hpp"

namespace penstock {
namespace {

/// A port on loopback that is ours. It refuses connections, or takes them and says nothing.
class Port {
 public:
  explicit Port(bool listens) : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    EXPECT_EQ(::bind(socket_, generic, length), 0);
    EXPECT_EQ(::getsockname(socket_, generic, &length), 0);
    if (listens) ::listen(socket_, 4);
    host_ = concat("127.0.0.1:", ntohs(address.sin_port));
  }
  ~Port() { ::close(socket_); }

  std::string uri(const std::string& start) const { return start + host_ + "/a?token=hunter2"; }

  /// Gives every request the same reply until it is stopped, and returns what it has heard.
  std::string serve(const std::string& reply, const std::stop_token& stop) const {
    const std::stop_callback wake(stop, [&] { ::shutdown(socket_, SHUT_RDWR); });
    std::string heard;
    for (int client = 0; (client = ::accept(socket_, nullptr, nullptr)) >= 0; ::close(client)) {
      for (char letter = 0; ::read(client, &letter, 1) == 1;) {
        heard += letter;
        if (!heard.ends_with("\r\n\r\n")) continue;
        ::send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
        if (reply.starts_with("HTTP")) break;
      }
    }
    return heard;
  }

 private:
  int socket_;
  std::string host_;
};

testing::AssertionResult begins(const std::string& text, const std::string& start) {
  if (text.starts_with(start)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << text << "\" does not begin with \"" << start << '"';
}

TEST_F(Video, ParametersThatDoNotFitAreRefused) {
  const std::pair<std::string, Setting> uri{"uri", "a.mp4"};
  for (const auto& [key, params] : std::initializer_list<std::pair<const char*, Setting::Table>>{
           {"", {uri}},
           {"uri", {}},
           {"uri", {{"uri", "file://a#b"}}},
           {"launch", {uri, {"launch", "videotestsrc"}}},
           {"launch", {{"launch", " "}}},
           {"rotate", {uri, {"rotate", 45}}},
           {"password", {uri, {"password", "a"}}},
           {"password_file", {uri, {"username", "a"}, {"password", "a"}, {"password_file", "a"}}},
       }) {
    EXPECT_EQ(refused_key(type(), params), key);
  }
}

TEST_F(Video, BadInputNamesItsCause) {
  struct Case {
    const char* key;
    std::string value, error;
  };
  const std::string tone = "audiotestsrc num-buffers=5 ! ";
  const std::string missing = folder_.path("missing");
  for (const Case& each : std::initializer_list<Case>{
           {"uri", missing, "failed: cannot read " + missing + ": No such file or directory"},
           {"uri", folder_.path(), "failed: " + folder_.path() + " is a folder"},
           {"uri", folder_.write("empty", ""), "failed: " + folder_.path("empty") + " is empty"},
           {"uri", folder_.write("text.mp4", std::string(5000, 'a')), "unsupported: cannot decode"},
           {"uri", folder_.write("zeros.mp4", std::string(5000, 0)), "unsupported: cannot decode"},
           {"uri", record("a.wav", tone + "wavenc"), "unsupported: the input has no video"},
           {"uri", record("a.mkv", tone + "matroskamux"), "unsupported: the input has no video"},
           {"uri", "nosuch://a", "unsupported: GStreamer has no element that reads nosuch URIs"},
           {"launch", "videotestsrc ! nosuch", "unsupported: GStreamer has no element \"nosuch\""},
           {"launch", "videotestsrc nosuch=1", "failed: launch is not a valid description: no pro"},
           {"launch", "videotestsrc ! !", "failed: launch is not a valid description: syntax"},
           {"launch", "videotestsrc ! fakesink", "failed: launch has a sink of its own"},
           {"launch", "queue", "failed: launch has no source element"},
           {"launch", "audiotestsrc", "unsupported: the input has no video"},
           {"launch", frames(1, ",width=8194"), "unsupported: the picture is 8194×240; the limit"},
           {"launch", "fakesrc sizetype=fixed ! video/x-nosuch ! queue",
            "unsupported: GStreamer has no "},
       }) {
    FakeIngest ingest;
    EXPECT_TRUE(begins(play({{each.key, each.value}, {"loop", true}}, ingest), each.error));
    EXPECT_TRUE(ingest.commits.empty() && !ingest.live) << each.value;
  }
  FakeIngest ingest;
  EXPECT_TRUE(begins(play({{"launch", frames(1)}, {"decode", "hardware"}}, ingest),
                     R"(unsupported: decode is "hardware", but its pipeline runs on the CPU)"));
}

TEST_F(Video, ATruncatedFileGivesWhatItHasAndThenFails) {
  for (const auto& [muxer, playable] : std::map<std::string, bool>{{"qtmux", false},
                                                                   {"qtmux faststart=true", true},
                                                                   {"matroskamux", true},
                                                                   {"avimux", true}}) {
    SCOPED_TRACE(muxer);
    FakeIngest whole;
    EXPECT_EQ(play({{"uri", record("whole", frames(20) + " ! jpegenc ! " + muxer)}}, whole), "");
    EXPECT_EQ(whole.commits.size(), 20);

    const std::string bytes = folder_.read("whole");
    const std::string path = folder_.write("half", bytes.substr(0, bytes.size() / 2));
    FakeIngest half;
    EXPECT_TRUE(begins(play({{"uri", path}}, half), "failed: " + path + " is truncated"));
    EXPECT_EQ(!half.commits.empty(), playable);
  }
}

TEST_F(Video, AnErrorThatComesWhileTheDemuxerIsStartingIsNotLost) {
  // The demuxer races with its own start, and a lost error is a run that never ends.
  const std::string path = folder_.write("a.mp4", std::string("\0\0\0\x10"
                                                              "ftypisom\0\0\0\0",
                                                              16));
  for (int attempt = 0; attempt < 100; ++attempt) {
    FakeIngest ingest;
    ASSERT_TRUE(begins(play({{"uri", path}}, ingest), "failed: cannot decode the input"));
  }
}

TEST_F(Video, ARefusalByTheRingComesOutOfRun) {
  for (const char* rest : {"", " ! identity drop-allocation=true", " ! openh264enc ! h264parse"}) {
    FakeIngest poor;
    poor.max_slot_bytes = 1000;
    EXPECT_EQ(play({{"launch", frames(20) + rest}}, poor), "failed: over the memory budget");
    EXPECT_TRUE(poor.commits.empty());
  }
  FakeIngest choosy;
  choosy.on_commit = [](const auto&) -> bool { throw SourceError(SourceState::unsupported, "no"); };
  EXPECT_EQ(play({{"launch", frames(20)}}, choosy), "unsupported: no");
  EXPECT_EQ(choosy.commits.size(), 1);
}

TEST_F(Video, ACameraThatIsDownOrSilentIsLiveAndKeepsItsSecrets) {
  const std::string camera = "rtsp://user:hunter2@";
  const Port down(false);
  const Port silent(true);
  for (const auto& [params, expected] :
       std::initializer_list<std::pair<Setting::Table, std::string>>{
           {{{"uri", down.uri(camera)}}, "unreachable: "},
           {{{"launch", "rtspsrc location=" + down.uri(camera) + " ! decodebin"}}, "unreachable: "},
           {{{"uri", silent.uri(camera)}, {"stall_timeout_s", 0.2}}, "stalled: no data for 0.2 s"},
           {{{"uri", down.uri(camera)},
             {"username", "a"},
             {"password_file", folder_.path("missing")}},
            "failed: password_file: cannot read"},
       }) {
    FakeIngest ingest;
    const std::string error = play(params, ingest);
    EXPECT_TRUE(begins(error, expected));
    EXPECT_EQ(error.find("hunter2"), std::string::npos) << error;
    EXPECT_TRUE(ingest.live);
  }
}

TEST_F(Video, APasswordReachesTheServerAsItIsAndARefusalIsUnauthorized) {
  for (const auto& [start, version] : {std::pair{"rtsp://", "RTSP/1.0"}, {"http://", "HTTP/1.0"}}) {
    if (version[0] == 'H' && !has_element("souphttpsrc")) GTEST_SKIP() << "no souphttpsrc";
    const Port port(true);
    const std::string refusal = concat(version, " 401 Unauthorized\r\nCSeq: 1\r\n",
                                       "WWW-Authenticate: Basic realm=\"a\"\r\n\r\n");
    std::string heard;
    std::jthread server([&](const std::stop_token& stop) { heard = port.serve(refusal, stop); });
    FakeIngest ingest;
    const std::string error =
        play({{"uri", port.uri(start)}, {"username", "u"}, {"password", "@#%:\" \\"}}, ingest);
    server = {};
    EXPECT_TRUE(begins(error, "unauthorized: "));
    EXPECT_EQ(error.find("hunter2"), std::string::npos) << error;
    EXPECT_NE(heard.find("Authorization: Basic dTpAIyU6IiBc"), std::string::npos) << heard;
  }
}

TEST_F(Video, OverHttpAFileIsFiniteAndAStreamOfPicturesIsLive) {
  if (!has_element("souphttpsrc")) GTEST_SKIP() << "no souphttpsrc";
  for (const auto& [muxer, live] : {std::pair{"matroskamux", false}, {"multipartmux", true}}) {
    record("body", frames(3) + " ! jpegenc ! " + muxer);
    const std::string reply = "HTTP/1.0 200 OK\r\n\r\n" + folder_.read("body");
    const Port port(true);
    const std::jthread server([&](const std::stop_token& stop) { port.serve(reply, stop); });
    FakeIngest ingest;
    EXPECT_EQ(play({{"uri", port.uri("http://")}}, ingest), "");
    EXPECT_EQ(ingest.commits.size(), 3);
    EXPECT_EQ(ingest.live, live);
  }
  const Port down(false);
  FakeIngest ingest;
  EXPECT_TRUE(begins(play({{"uri", down.uri("http://")}}, ingest), "unreachable: "));
}

TEST_F(Video, ANamedPipeIsReadAndCanBeStoppedWhileItHasNoWriter) {
  const std::string path = folder_.path("pipe");
  ASSERT_EQ(::mkfifo(path.c_str(), 0600), 0);
  FakeIngest ingest;
  {
    const std::jthread waiting(
        [&](const std::stop_token& stop) { EXPECT_EQ(play({{"uri", path}}, ingest, stop), ""); });
  }
  record("clip", frames(3) + " ! jpegenc ! matroskamux");
  const std::jthread writer([&] { folder_.write("pipe", folder_.read("clip")); });
  EXPECT_EQ(play({{"uri", path}}, ingest), "");
  EXPECT_EQ(ingest.commits.size(), 3);
}

TEST_F(Video, SecretsAreReadAsSavedAndHiddenInMessages) {
  for (const char* saved : {"p@ss #", "p@ss #\n", "\xef\xbb\xbfp@ss #\r\n\r\n"}) {
    const Setting::Table params{{"username", "a"}, {"password_file", folder_.write("file", saved)}};
    EXPECT_EQ(Credentials(params).password(), "p@ss #");
  }
  EXPECT_EQ(redact("URL: http://a:b c@d/e, Redirect to: https://f/g?h", "http://a:b c@d/e"),
            "URL: http://*** Redirect to: https://***");
}

TEST_F(Video, APasswordFileThatIsAPipeOrHugeIsRefusedAtOnce) {
  ASSERT_EQ(::mkfifo(folder_.path("pipe").c_str(), 0600), 0);
  for (const auto& [path, cause] : std::map<std::string, std::string>{
           {folder_.path("pipe"), "is a pipe or a device"},
           {"/dev/zero", "is a pipe or a device"},
           {folder_.write("huge", std::string(65'537, 'a')), "larger than the limit of 65536"}}) {
    try {
      Credentials(Setting::Table{{"username", "a"}, {"password_file", path}}).password();
      ADD_FAILURE() << path;
    } catch (const SourceError& error) {
      EXPECT_NE(std::string(error.what()).find(cause), std::string::npos) << error.what();
    }
  }
}

TEST_F(Video, ALoginIsTakenFromAUrlAsItWasPastedOrEscaped) {
  for (const auto& [url, expected] : std::map<std::string, std::string>{
           {"rtsp://host/a@b", "rtsp://host/a@b||"},
           {"rtsp://me@host", "rtsp://host|me|"},
           {"rtsp://me:p@s#:?%@[::1]:5/a?b=@", "rtsp://[::1]:5/a?b=@|me|p@s#:?%"},
           {"http://m%40e:a%2Fb%25@host/%20", "http://host/%20|m@e|a/b%"},
           {"http://me:50%ab@host/", "http://host/|me|50%ab"},
       }) {
    const gst::Login login = gst::split_login(url);
    EXPECT_EQ(concat(login.url, '|', login.username, '|', login.password), expected);
  }
}

TEST_F(Video, ASecretIsHiddenWhereverItStandsWhileItsPlaybackLives) {
  const std::string text = "a cat has path /live/t0ken%21 with t0ken! and key=k3yk3y";
  {
    gst::Secrets secrets;
    secrets.add_url("rtsp://me:a@host/live/t0ken%21?key=k3yk3y");
    EXPECT_EQ(gst::without_secrets(text), "*** cat has path /live/*** with *** and key=***");
  }
  EXPECT_EQ(gst::without_secrets(text), text);
}

TEST_F(Video, DoctorFindsWhatTheseTestsUse) {
  const std::vector<Finding> findings = type().diagnose();
  for (const char* subject : {"GStreamer", "uridecodebin", "H.264 decoder"}) {
    const auto finding = std::ranges::find(findings, subject, &Finding::subject);
    EXPECT_TRUE(finding != findings.end() && finding->present) << subject;
  }
  EXPECT_EQ(gst::missing_element("rtspsrc"),
            "GStreamer has no element \"rtspsrc\"; install gstreamer1.0-plugins-good");
}

}  // namespace
}  // namespace penstock
