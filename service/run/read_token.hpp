#pragma once

#include <mutex>
#include <string>

// The token that opens the read routes while the configuration sets none. STATE_DIR/read_token
// holds it on one line, so that scripts can use the file as it is.

namespace penstock {

/// Throws `std::runtime_error`, whose message names the file and quotes none of it.
std::string load_read_token(const std::string& state_dir);

/// The token follows `#`, which a browser sends to no server, so that no proxy logs it.
std::string page_link(const std::string& url, const std::string& token);

/// A running service's read token.
class ReadToken {
 public:
  /// `state_dir` is the one that all shards share. `url` is empty if the service does not listen on
  /// loopback, and so has no use for the token.
  ReadToken(std::string state_dir, std::string url)
      : state_dir_(std::move(state_dir)), url_(std::move(url)) {}

  /// Any thread. The first call loads or makes the token, and says how to open the page. If the
  /// token cannot be kept, it warns and makes one for this process. Empty if there is no `url`.
  const std::string& get();

 private:
  void set_up();

  const std::string state_dir_;
  const std::string url_;
  std::once_flag is_set_up_;
  std::string token_;
};

}  // namespace penstock
