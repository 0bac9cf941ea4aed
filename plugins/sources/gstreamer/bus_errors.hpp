#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "pipeline/api/source.hpp"
#include "plugins/sources/gstreamer/handles.hpp"
#include "plugins/sources/gstreamer/secrets.hpp"

namespace penstock::gst {

/// Shows each error of the element to `takes` first, on the thread that posts it. One for which
/// that returns true goes no further. For an element that is in its bin, and not yet running.
void intercept_errors(GstElement* element, std::function<bool(GstMessage*)> takes);

/// Sends the element's errors straight to the pipeline's bus. `decodebin` discards those of an
/// element that it is still starting, so a demuxer that fails at once on a thread of its own would
/// leave the pipeline waiting for ever. For an element that is in its bin, and not yet running.
void send_errors_to(GstElement* pipeline, GstElement* element);

struct BusError {
  Handle<GError> error;
  std::string text;  ///< On one line, with its cause and without secrets.
};

BusError parse_error(GstMessage* message, const Secrets& secrets);

/// Reads the messages of one pipeline, and says in the user's terms why it failed.
class BusErrors {
 public:
  /// `media` is `video` or `audio`. Of `remote` input, a failure to read means `unreachable`.
  BusErrors(std::string_view media, bool remote, const Secrets& secrets)
      : media_(media), remote_(remote), secrets_(secrets) {}

  /// Returns an error if the message is one.
  std::optional<SourceError> read(GstMessage* message);

  /// For input that has ended and given nothing.
  SourceError nothing_found() const;

 private:
  void note_missing_plugin(const GstStructure* report);
  SourceError explain(GstMessage* message) const;

  std::string_view media_;
  bool remote_;
  const Secrets& secrets_;
  /// Plugins are reported missing before the error that they cause, if they cause one.
  std::string missing_;
};

}  // namespace penstock::gst
