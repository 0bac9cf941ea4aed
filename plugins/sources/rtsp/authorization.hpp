#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "plugins/sources/gstreamer/input.hpp"
#include "plugins/sources/rtsp/framer.hpp"

namespace penstock::rtsp {

/// Answers one challenge of a server: Basic, or a digest by MD5 or SHA-256, with or without `qop`.
class Authorization {
 public:
  /// Takes the best challenge in a 401. Nothing if there is none that we know, or no user.
  static std::optional<Authorization> from(const Message& refusal, const gst::Login& login);

  /// The value of the `Authorization` header for the next request.
  std::string header(std::string_view method, std::string_view url);
  /// Whether the server has said that only the last nonce was wrong, and not the login.
  bool follows_stale_nonce() const;

 private:
  std::string param(const std::string& name) const;

  gst::Login login_;
  bool is_digest_ = false;
  std::map<std::string, std::string> params_;  ///< By their names in lower case.
  std::uint32_t uses_ = 0;
};

}  // namespace penstock::rtsp
