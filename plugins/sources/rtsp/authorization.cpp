#include "plugins/sources/rtsp/authorization.hpp"

#include <gst/rtsp/rtsp.h>

#include <iomanip>

#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/handles.hpp"

namespace penstock::rtsp {
namespace {

std::string owned(gchar* text) {
  return gst::Handle<gchar>(text).get();
}

std::string lower_case(const std::string& text) {
  return owned(g_ascii_strdown(text.c_str(), -1));
}

std::optional<GChecksumType> checksum_of(const std::string& algorithm) {
  if (algorithm.empty() || lower_case(algorithm) == "md5") return G_CHECKSUM_MD5;
  if (lower_case(algorithm) == "sha-256") return G_CHECKSUM_SHA256;
  return std::nullopt;
}

bool offers_auth(const std::string& qop) {
  return g_regex_match_simple("(^|[, ])auth($|[, ])", qop.c_str(), GRegexCompileFlags{},
                              GRegexMatchFlags{}) != 0;
}

}  // namespace

std::optional<Authorization> Authorization::from(const Message& refusal, const gst::Login& login) {
  if (login.username.empty()) return std::nullopt;
  GstRTSPMessage message{};
  gst_rtsp_message_init(&message);
  for (const std::string& value : refusal.all("WWW-Authenticate")) {
    gst_rtsp_message_add_header(&message, GST_RTSP_HDR_WWW_AUTHENTICATE, value.c_str());
  }
  const std::unique_ptr<GstRTSPAuthCredential*, decltype(&gst_rtsp_auth_credentials_free)> offers(
      gst_rtsp_message_parse_auth_credentials(&message, GST_RTSP_HDR_WWW_AUTHENTICATE),
      gst_rtsp_auth_credentials_free);
  gst_rtsp_message_unset(&message);

  // MD5 comes before SHA-256, which some cameras offer for users who have no such password stored.
  std::optional<Authorization> best;
  for (GstRTSPAuthCredential** offer = offers.get(); offer && *offer; ++offer) {
    Authorization next;
    next.login_ = login;
    next.is_digest_ = (*offer)->scheme == GST_RTSP_AUTH_DIGEST;
    for (GstRTSPAuthParam** each = (*offer)->params; each && *each; ++each) {
      if ((*each)->value) next.params_[lower_case((*each)->name)] = (*each)->value;
    }
    const auto checksum = next.is_digest_ ? checksum_of(next.param("algorithm")) : std::nullopt;
    if (checksum == G_CHECKSUM_MD5) return next;
    if (checksum || (!best && (*offer)->scheme == GST_RTSP_AUTH_BASIC)) best = std::move(next);
  }
  return best;
}

std::string Authorization::header(std::string_view method, std::string_view url) {
  if (!is_digest_) {
    const std::string pair = concat(login_.username, ':', login_.password);
    return "Basic " +
           owned(g_base64_encode(reinterpret_cast<const guchar*>(pair.data()), pair.size()));
  }
  const GChecksumType checksum = checksum_of(param("algorithm")).value_or(G_CHECKSUM_MD5);
  const auto hash = [checksum](const auto&... parts) {
    return owned(g_compute_checksum_for_string(checksum, concat(parts...).c_str(), -1));
  };
  std::string header = concat("Digest username=", std::quoted(login_.username),
                              ", realm=", std::quoted(param("realm")),
                              ", nonce=", std::quoted(param("nonce")), ", uri=", std::quoted(url));
  std::string nonces = param("nonce");
  if (offers_auth(param("qop"))) {
    const std::string count = concat(std::hex, std::setfill('0'), std::setw(8), ++uses_);
    const std::string own_nonce = concat(std::hex, g_random_int(), g_random_int());
    nonces += concat(':', count, ':', own_nonce, ":auth");
    header += concat(", qop=auth, nc=", count, ", cnonce=", std::quoted(own_nonce));
  }
  const std::string secret = hash(login_.username, ':', param("realm"), ':', login_.password);
  header +=
      concat(", response=", std::quoted(hash(secret, ':', nonces, ':', hash(method, ':', url))));
  if (params_.contains("opaque")) header += concat(", opaque=", std::quoted(param("opaque")));
  if (params_.contains("algorithm")) header += concat(", algorithm=", param("algorithm"));
  return header;
}

bool Authorization::follows_stale_nonce() const {
  return lower_case(param("stale")) == "true";
}

std::string Authorization::param(const std::string& name) const {
  const auto found = params_.find(name);
  return found == params_.end() ? "" : found->second;
}

}  // namespace penstock::rtsp
