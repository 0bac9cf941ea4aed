#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/param.hpp"
#include "plugins/sources/gstreamer/credentials.hpp"

namespace penstock::gst {

/// A URL and the login that was in it.
struct Login {
  std::string url;
  std::string username;
  std::string password;
};

/// The login ends at the last `@` before the path, so a password may hold any character but `/`.
Login split_login(std::string_view url);

/// Undoes a URL's escapes, unless some `%` shows that the text has none.
std::string unescaped(const std::string& text);

/// One that starts with a TCP connection, and takes a login.
struct Protocol {
  std::string_view start;
  std::uint16_t port;
  bool has_tls;
};

/// Null for a URI of any other.
const Protocol* protocol_of(std::string_view uri);

/// `uri`, `launch`, `live`, the credentials, and what concerns TLS and RTSP.
std::vector<Param> input_params();

/// For `SourceType::ends_by_itself`. It goes by the text of `launch`, since no element may be made.
bool launch_ends_by_itself(const Setting& params);

/// What a source reads and how it connects. Making one does not start GStreamer.
struct Input {
  /// From `input_params` and `timeline_params`. Throws `SettingError`.
  explicit Input(const Setting& params);

  /// Whether `uri` leads beyond files and pipes.
  bool is_remote() const;
  /// Of the name in `uri`, in lower case and without its dot. It may be empty.
  std::string ending() const;
  /// Whether `uri` is HTTP's, and not named like a media file. Only an answer would tell for sure.
  bool may_be_http_camera() const;

  // Either `uri` or `launch` is empty.
  std::string uri;  ///< Without its login, if it has a `Protocol`.
  std::string launch;
  std::string path;  ///< If `uri` is a file's.

  std::optional<bool> live;
  Credentials credentials;
  Login login;  ///< For when `credentials` has no user.
  std::string ca_file;
  bool verify_tls;
  std::string transport;
  std::int64_t latency_ms;
  double stall_timeout_s;
  bool loop;  ///< Never for standard input, which cannot be read again.

  // All that one pass leaves for the next.
  bool may_be_file = false;  ///< Until its first bytes show that it is not.
  bool was_down = false;     ///< Its server has failed before it sent anything.
  std::shared_ptr<std::atomic<bool>> had_live_playlist = std::make_shared<std::atomic<bool>>(false);
};

/// Whether URIs that start so are those of cameras and streams, which have no end.
bool is_live_scheme(std::string_view uri);

}  // namespace penstock::gst
