#include "service/http/access.hpp"

#include <strings.h>

namespace penstock {
namespace {

constexpr const char* kSetToken = "set token or token_file in [service]";

/// Its time depends on the length of what was sent, and on nothing else.
bool bears_token(const std::string& header, const std::string& token) {
  constexpr std::string_view kScheme = "Bearer ";
  if (strncasecmp(header.c_str(), kScheme.data(), kScheme.size()) != 0) return false;
  const std::string_view sent = std::string_view(header).substr(kScheme.size());
  volatile std::size_t difference = sent.size() ^ token.size();
  for (std::size_t i = 0; i < sent.size(); ++i) {
    difference = difference | static_cast<unsigned char>(sent[i] ^ token[i % token.size()]);
  }
  return difference == 0;
}

/// A site can point its own name at 127.0.0.1, and its scripts then reach us under that name.
/// The port plays no part, since a tunnel changes it.
bool names_this_machine(const std::string& header, const Listener& listener) {
  const bool has_port = header.find(':') != std::string::npos && !header.ends_with(']');
  const auto address = parse_address(has_port ? header : header + ":80");
  if (!address) return false;
  const char* host = address->host.c_str();
  return is_loopback_address(host) || strcasecmp(host, "localhost") == 0 ||
         strcasecmp(host, listener.host().c_str()) == 0;
}

}  // namespace

void check_access(Access access, const Request& request, const std::string& token,
                  const Listener& listener) {
  using namespace std::string_literals;
  if (!token.empty()) {
    if (bears_token(request.authorization, token)) return;
    throw Refusal(401, "this route needs the header Authorization: Bearer TOKEN",
                  {{"WWW-Authenticate", "Bearer"}});
  }
  if (access == Access::change) throw Refusal(403, "this route needs a token: "s + kSetToken);
  if (!listener.is_loopback()) {
    throw Refusal(403, "this route needs a token unless listen is on loopback: "s + kSetToken);
  }
  if (!names_this_machine(request.host, listener)) {
    throw Refusal(403, "this route needs a token unless Host is localhost: "s + kSetToken);
  }
}

}  // namespace penstock
