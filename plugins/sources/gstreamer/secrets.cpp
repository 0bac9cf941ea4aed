#include "plugins/sources/gstreamer/secrets.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/credentials.hpp"
#include "plugins/sources/gstreamer/handles.hpp"
#include "plugins/sources/gstreamer/input.hpp"
#include "plugins/sources/gstreamer/properties.hpp"

namespace penstock::gst {
namespace {

/// A shorter part of a URL is taken for a name. A shorter password is hidden only where it stands
/// alone, since the holes in other words would give it away.
constexpr std::size_t kShortestToken = 6;

struct Living {
  std::shared_mutex mutex;  ///< Also for the texts of each.
  std::set<const Secrets*> all;
};

/// Never destroyed: a library's thread may log while the process exits.
Living& living() {
  static auto* const living = new Living;
  return *living;
}

thread_local bool is_hushed = false;

void hide(const std::vector<std::string>& secrets, std::string& text) {
  constexpr std::string_view kMask = "***";
  for (const std::string& secret : secrets) {
    for (std::size_t at = 0; (at = text.find(secret, at)) != std::string::npos;) {
      const bool is_in_word =
          (at > 0 && g_ascii_isalnum(text[at - 1])) || g_ascii_isalnum(text[at + secret.size()]);
      if (is_in_word && secret.size() < kShortestToken) {
        ++at;
      } else {
        text.replace(at, secret.size(), kMask);
        at += kMask.size();
      }
    }
  }
}

void log_gstreamer(GstDebugCategory* category, GstDebugLevel level, const gchar* /*file*/,
                   const gchar* function, gint /*line*/, GObject* object, GstDebugMessage* message,
                   gpointer /*data*/) noexcept {
  // A dump of bytes cuts a secret into pieces that nothing would find.
  if (is_hushed || level >= GST_LEVEL_MEMDUMP) return;
  const gchar* text = gst_debug_message_get(message);
  const gchar* name = object && GST_IS_OBJECT(object) ? GST_OBJECT_NAME(object) : nullptr;
  log(level <= GST_LEVEL_WARNING ? LogLevel::warn : LogLevel::info, "GStreamer: ",
      without_secrets(concat(gst_debug_category_get_name(category), ' ', function, " <",
                             name ? name : "", "> ", text ? text : "")));
}

void log_glib(const gchar* domain, GLogLevelFlags level, const gchar* text,
              gpointer /*data*/) noexcept {
  if (level & (G_LOG_LEVEL_INFO | G_LOG_LEVEL_DEBUG)) return;
  log(level & G_LOG_LEVEL_ERROR ? LogLevel::error : LogLevel::warn, domain ? domain : "GLib", ": ",
      without_secrets(text ? text : ""));
}

}  // namespace

Secrets::Secrets() {
  const std::scoped_lock lock(living().mutex);
  living().all.insert(this);
}

Secrets::~Secrets() {
  const std::scoped_lock lock(living().mutex);
  living().all.erase(this);
}

void Secrets::add(std::string secret) {
  if (secret.empty()) return;
  const std::scoped_lock lock(living().mutex);
  const auto place = std::ranges::upper_bound(texts_, secret.size(), std::greater(),
                                              [](const std::string& text) { return text.size(); });
  texts_.insert(place, std::move(secret));
}

void Secrets::add_url(std::string_view url) {
  const std::size_t scheme_end = url.find("://");
  // With no host, it is the path of a file or a device.
  if (scheme_end == std::string_view::npos || url.substr(scheme_end).starts_with(":///")) return;
  add(std::string(url.substr(scheme_end + 3)));
  const Login login = split_login(url);
  add(login.password);

  const std::size_t host_end = login.url.find_first_of("/?", scheme_end + 3);
  if (host_end == std::string::npos) return;
  const std::string rest = login.url.substr(host_end);
  if (rest.size() >= kShortestToken) add(rest);
  const Handle<gchar*> parts(g_strsplit_set(rest.c_str(), "/?&;=", -1));
  for (gchar** part = parts.get(); *part; ++part) {
    if (std::string_view(*part).size() < kShortestToken) continue;
    add(*part);
    if (unescaped(*part) != *part) add(unescaped(*part));
  }
}

void Secrets::add_properties(GstElement* element) {
  // Each element has names of its own, such as `user-pw`, `passwd` and `secure-token`.
  constexpr std::array kTellingParts{"pw", "pass", "token", "secret", "key", "stream"};
  const Hush hush;
  for (const auto& property : text_properties(element)) {
    const auto tells = [&](const char* part) {
      return property.first.find(part) != std::string::npos;
    };
    if (std::ranges::any_of(kTellingParts, tells)) add(property.second);
    add_url(property.second);
  }
}

std::string Secrets::hidden_in(std::string text) const {
  const std::shared_lock lock(living().mutex);
  hide(texts_, text);
  return redact(std::move(text), "");
}

std::string without_secrets(std::string text) {
  for (const std::string_view name : {"Authorization", "Cookie", "passphrase"}) {
    const std::size_t at = text.find(name);
    if (at != std::string::npos) text.replace(at + name.size(), std::string::npos, " ***");
  }
  const std::shared_lock lock(living().mutex);
  for (const Secrets* secrets : living().all) hide(secrets->texts_, text);
  return redact(std::move(text), "");
}

void take_over_logs() {
  gst_debug_remove_log_function(nullptr);
  gst_debug_add_log_function(log_gstreamer, nullptr, nullptr);
  g_log_set_default_handler(log_glib, nullptr);
}

Hush::Hush() {
  is_hushed = true;
}

Hush::~Hush() {
  is_hushed = false;
}

}  // namespace penstock::gst
