#pragma once

#include <gst/gst.h>

#include <string>
#include <string_view>
#include <vector>

namespace penstock::gst {

/// What one playback must not show. While it lives, the logs of GStreamer and GLib hide it too.
/// Any thread may use it.
class Secrets {
 public:
  Secrets();
  Secrets(const Secrets&) = delete;
  Secrets& operator=(const Secrets&) = delete;
  ~Secrets();

  void add(std::string secret);
  /// Its password, and whatever else in it could be a token.
  void add_url(std::string_view url);
  /// The URLs among them, and those that are named like a secret.
  void add_properties(GstElement* element);

  /// For text that a library or a server wrote. It is also redacted.
  std::string hidden_in(std::string text) const;

 private:
  friend std::string without_secrets(std::string text);

  std::vector<std::string> texts_;  ///< Longest first, since one may hold another.
};

/// `hidden_in` for all `Secrets` there are, and without what follows a name such as
/// `Authorization`.
std::string without_secrets(std::string text);

/// Sends the logs of GStreamer and GLib to ours, `without_secrets`. Once, before GStreamer starts.
void take_over_logs();

/// While it lives, GStreamer logs nothing from this thread: for text whose secrets are not known
/// yet.
class Hush {
 public:
  Hush();
  Hush(const Hush&) = delete;
  Hush& operator=(const Hush&) = delete;
  ~Hush();
};

}  // namespace penstock::gst
