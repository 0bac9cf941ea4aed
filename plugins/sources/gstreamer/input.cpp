#include "plugins/sources/gstreamer/input.hpp"
#include "pipeline/api/log.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "plugins/sources/gstreamer/handles.hpp"

namespace penstock::gst {
namespace {

bool starts_in_any_case(std::string_view text, std::string_view lower_case_start) {
  return std::ranges::equal(text.substr(0, lower_case_start.size()), lower_case_start, {},
                            g_ascii_tolower);
}

/// A URI with a slip in it passes for a path, and messages show paths, password and all.
bool is_mistyped_uri(const std::filesystem::path& path) {
  std::filesystem::path so_far;
  for (const std::filesystem::path& part : path) {
    so_far /= part;
    const std::string& name = part.native();
    const bool is_scheme_or_login =
        name.ends_with(':') || name.find('@', name.find(':')) != std::string::npos;
    std::error_code unknown;
    if (is_scheme_or_login && !std::filesystem::exists(so_far, unknown)) return true;
  }
  return false;
}

std::string converted(gchar* result) {
  if (!result) throw SettingError("uri", "is not a file's URI; write the path itself instead");
  return Handle<gchar>(result).get();
}

}  // namespace

Login split_login(std::string_view url) {
  const std::size_t start = url.find("://") + 3;
  const std::size_t at = url.substr(0, url.find('/', start)).rfind('@');
  if (at == std::string_view::npos || at < start) return {.url = std::string(url)};
  const std::string login(url.substr(start, at - start));
  const std::size_t colon = login.find(':');
  return {.url = concat(url.substr(0, start), url.substr(at + 1)),
          .username = unescaped(login.substr(0, colon)),
          .password = colon == std::string::npos ? "" : unescaped(login.substr(colon + 1))};
}

std::string unescaped(const std::string& text) {
  const Handle<gchar> plain(g_uri_unescape_string(text.c_str(), nullptr));
  return plain && g_utf8_validate(plain.get(), -1, nullptr) ? plain.get() : text;
}

const Protocol* protocol_of(std::string_view uri) {
  static constexpr auto kProtocols = std::to_array<Protocol>({
      {"rtsps", 554, true},
      {"rtsp", 554, false},
      {"https:", 443, true},
      {"http:", 80, false},
  });
  const auto* found = std::ranges::find_if(
      kProtocols, [&](const Protocol& each) { return starts_in_any_case(uri, each.start); });
  return found == kProtocols.end() ? nullptr : found;
}

std::vector<Param> input_params() {
  std::vector<Param> params{
      Param::location("uri",
                      "A path, a pattern of paths, - for standard input, or any URI that GStreamer "
                      "reads, such as rtsp://HOST/PATH.")
          .as(ParamRole::input)
          .secret(),
      Param::text("launch", "Instead of uri: a gst-launch description with no sink.")
          .as(ParamRole::description)
          .secret(),
      Param::boolean("live",
                     "Whether the input is a camera or a stream, which is opened again when it "
                     "ends or fails. If not set, the input decides.")
          .as(ParamRole::live),
  };
  std::ranges::move(credential_params(), std::back_inserter(params));
  params.push_back(
      Param::path("ca_file", "The authorities to trust for TLS, as PEM. By default, the system's.")
          .as(ParamRole::authorities));
  params.push_back(
      Param::boolean("verify_tls", "If false, any certificate will do, and so will an impostor's.")
          .preset(true));
  params.push_back(Param::choice("transport", "How RTSP carries the stream; auto tries UDP first.",
                                 {"tcp", "udp", "auto"})
                       .preset("tcp"));
  params.push_back(
      Param::integer("latency_ms", "How long RTSP waits for a packet that is late or out of order.")
          .range(0, 60'000)
          .preset(200));
  return params;
}

bool launch_ends_by_itself(const Setting& params) {
  const std::string launch = text_or_empty(params["launch"]);
  const auto has = [&](const char* part) { return launch.find(part) != std::string::npos; };
  const bool is_counted = has("num-buffers=") && !has("num-buffers=-1");
  return !has("is-live=true") && (is_counted || has("filesrc"));
}

Input::Input(const Setting& params)
    : credentials(params),
      ca_file(text_or_empty(params["ca_file"])),
      verify_tls(params["verify_tls"].boolean()),
      transport(params["transport"].text()),
      latency_ms(params["latency_ms"].integer()),
      stall_timeout_s(params["stall_timeout_s"].real()),
      loop(params["loop"].boolean()) {
  if (params["live"].is_set()) live = params["live"].boolean();
  if (params["launch"].is_set()) {
    if (params["uri"].is_set()) throw SettingError("launch", "cannot be set together with uri");
    launch = params["launch"].text();
    if (launch.find_first_not_of(" \t\r\n") == std::string::npos) {
      throw SettingError("launch", "must not be empty");
    }
    return;
  }
  if (!params["uri"].is_set()) throw SettingError("uri", "is required, unless launch is set");

  const std::string& location = params["uri"].text();
  if (location == "-") {
    uri = "fd://0";
    loop = false;
  } else if (!is_uri(location)) {
    if (is_mistyped_uri(location)) {
      throw SettingError("uri", "is neither a file nor a URI of the form SCHEME://HOST/PATH");
    }
    path = location;
    uri = converted(g_filename_to_uri(path.c_str(), nullptr, nullptr));
  } else if (protocol_of(location)) {
    login = split_login(location);
    uri = login.url;
  } else {
    uri = location;
    if (starts_in_any_case(uri, "file:")) {
      path = converted(g_filename_from_uri(uri.c_str(), nullptr, nullptr));
    }
  }
  const bool is_playlist = ending() == "m3u8" || ending() == "mpd";
  may_be_file = live != true && (!path.empty() || uri == "fd://0" ||
                                 (starts_in_any_case(uri, "http") && !is_playlist));
}

bool Input::is_remote() const {
  return !uri.empty() && path.empty() && !starts_in_any_case(uri, "fd:");
}

std::string Input::ending() const {
  const std::string_view name = std::string_view(uri).substr(0, uri.find('?'));
  const std::size_t dot = name.find_last_of("./");
  if (dot == std::string_view::npos || name[dot] == '/') return "";
  return Handle<gchar>(g_ascii_strdown(&name[dot] + 1, std::ssize(name) - 1 - gssize(dot))).get();
}

bool Input::may_be_http_camera() const {
  constexpr std::array kFileEndings{"mp4", "m4v", "mov", "mkv",  "webm", "avi",
                                    "3gp", "y4m", "wav", "flac", "m4a"};
  return starts_in_any_case(uri, "http") && std::ranges::count(kFileEndings, ending()) == 0;
}

bool is_live_scheme(std::string_view uri) {
  constexpr std::array kStarts{"rtsp", "rtmp", "rtp", "rist", "srt", "udp", "v4l2"};
  return std::ranges::any_of(kStarts,
                             [&](const char* start) { return starts_in_any_case(uri, start); });
}

}  // namespace penstock::gst
