#include "plugins/sources/gstreamer/credentials.hpp"

#include <algorithm>

#include "pipeline/api/log.hpp"
#include "pipeline/api/small_file.hpp"
#include "pipeline/api/source.hpp"
#include "plugins/sources/input_file.hpp"

namespace penstock {

std::vector<Param> credential_params() {
  return {
      Param::text("username", "The user to log in as, for RTSP and HTTP."),
      Param::text("password", "That user's password, as it is: nothing needs escaping.").secret(),
      Param::path("password_file", "A file whose first line is the password.")
          .as(ParamRole::credential),
  };
}

Credentials::Credentials(const Setting& params)
    : username_(text_or_empty(params["username"])),
      password_(text_or_empty(params["password"])),
      password_file_(text_or_empty(params["password_file"])) {
  if (!password_.empty() && !password_file_.empty()) {
    throw SettingError("password_file", "cannot be set together with password");
  }
  if (username_.empty() && !(password_.empty() && password_file_.empty())) {
    throw SettingError(password_.empty() ? "password_file" : "password", "needs a username");
  }
}

std::string Credentials::password() const {
  if (password_file_.empty()) return password_;
  try {
    constexpr std::size_t kMaxBytes = 64 << 10;
    check_input_file(password_file_);
    // It is read at each connection, and a pipe would wait for a writer, deaf to a stop.
    if (is_pipe(password_file_)) throw std::runtime_error("is a pipe or a device; name a file");
    const std::string text = read_small_file(password_file_, kMaxBytes);
    return text.substr(0, text.find_first_of("\r\n"));
  } catch (const SourceError& error) {
    throw SourceError(error.state, concat("password_file: ", error.what()));
  } catch (const std::runtime_error& error) {
    throw SourceError(SourceState::failed,
                      concat("password_file: ", password_file_, " ", error.what()));
  }
}

std::string redact(std::string text, std::string_view uri) {
  constexpr std::string_view kAfterScheme = "://";
  const std::size_t own_start = uri.find(kAfterScheme);
  const std::string_view own = own_start == std::string_view::npos ? "" : uri.substr(own_start);
  for (std::size_t at = 0; (at = text.find(kAfterScheme, at)) != std::string::npos;) {
    const std::size_t known = text.compare(at, own.size(), own) == 0 ? own.size() : 0;
    const std::size_t end = std::min(text.find_first_of(" \n", at + known), text.size());
    at += kAfterScheme.size();
    text.replace(at, end - at, "***");
  }
  return text;
}

}  // namespace penstock
