#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/param.hpp"

namespace penstock {

/// `username`, `password` and `password_file`.
std::vector<Param> credential_params();

class Credentials {
 public:
  /// Reads no file. Throws `SettingError`.
  explicit Credentials(const Setting& params);

  const std::string& username() const { return username_; }
  /// Reads `password_file` anew, so that a reconnect picks up a changed secret. Throws
  /// `SourceError`.
  std::string password() const;

 private:
  std::string username_;
  std::string password_;
  std::string password_file_;
};

/// For text that a library or a server wrote. Hides all of a URL but its scheme, since cameras put
/// passwords and tokens in any part of one. `uri` is found even if it has spaces in it.
std::string redact(std::string text, std::string_view uri);

}  // namespace penstock
