#include "service/http/access.hpp"

#include <strings.h>

#include <algorithm>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "service/secret.hpp"

namespace penstock {
namespace {

constexpr const char* kSetToken = "set token or token_file in [service]";
/// A pass is handed out for this long, and is good for as long again.
constexpr std::int64_t kPassSeconds = 300;

bool bears_token(const std::string& header, const std::string& token) {
  constexpr std::string_view kScheme = "Bearer ";
  return strncasecmp(header.c_str(), kScheme.data(), kScheme.size()) == 0 &&
         is_secret(std::string_view(header).substr(kScheme.size()), token);
}

std::optional<Address> address_in(const std::string& host_header) {
  const bool has_port = host_header.find(':') != std::string::npos && !host_header.ends_with(']');
  return parse_address(has_port ? host_header : host_header + ":80");
}

/// A site can point its own name at 127.0.0.1, and its scripts then reach us under that name.
/// The port plays no part, since a tunnel changes it.
bool names_this_machine(const std::string& header, const Listener& listener) {
  const auto address = address_in(header);
  if (!address) return false;
  const char* host = address->host.c_str();
  return is_loopback_address(host) || strcasecmp(host, "localhost") == 0 ||
         strcasecmp(host, listener.host().c_str()) == 0;
}

void check_without_token(Access access, const Request& request, const Listener& listener) {
  using namespace std::string_literals;
  if (access == Access::change) throw Refusal(403, "this route needs a token: "s + kSetToken);
  if (!listener.is_loopback()) {
    throw Refusal(403, "this route needs a token unless listen is on loopback: "s + kSetToken);
  }
  if (!names_this_machine(request.host, listener)) {
    throw Refusal(403, "this route needs a token unless Host is localhost: "s + kSetToken);
  }
}

/// With the port, or the shards of one host would replace each other's cookie.
std::string cookie_name(const Request& request) {
  return concat("penstock-", address_in(request.host).value_or(Address()).port);
}

}  // namespace

Pairs Guard::admit(Access access, const Request& request, const std::string& token,
                   std::int64_t now_ns) {
  if (access == Access::open || (access == Access::scrape && token.empty())) return {};
  if (token.empty()) check_without_token(access, request, listener_);
  if (access == Access::read && bears_pass(request, token, now_ns)) return {};
  if (!bears_token(request.authorization, token.empty() ? read_token_() : token)) {
    throw Refusal(401,
                  concat("this route needs the header Authorization: Bearer TOKEN",
                         token.empty() ? "; `penstock link CONFIG` prints a link with it" : ""),
                  {{"WWW-Authenticate", "Bearer"}});
  }
  if (access != Access::renew) return {};
  // With no `Path` it is for the request's folder, which is right under a proxy's prefix too.
  return {{"Set-Cookie", concat(cookie_name(request), '=', current_pass(token, now_ns),
                                "; Max-Age=", kPassSeconds, "; HttpOnly; SameSite=Strict")}};
}

std::string Guard::current_pass(const std::string& token, std::int64_t now_ns) {
  constexpr std::int64_t kPassNs = kPassSeconds * kNsPerSecond;
  const std::scoped_lock lock(mutex_);
  auto& [newer, older] = passes_;
  if (newer.token != token || newer.ends_ns < now_ns + kPassNs) {
    older = std::exchange(newer, {make_secret(), token, now_ns + 2 * kPassNs});
  }
  return newer.value;
}

bool Guard::bears_pass(const Request& request, const std::string& token, std::int64_t now_ns) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(passes_, [&](const Pass& pass) {
    return now_ns < pass.ends_ns && pass.token == token &&
           std::ranges::any_of(
               request.cookies,
               [&](const Pairs::value_type& cookie) {
                 return is_secret(cookie.second, pass.value);
               });
  });
}

}  // namespace penstock
