#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pipeline/api/source.hpp"
#include "plugins/sources/gstreamer/handles.hpp"

namespace penstock::gst {

/// Reads the messages of one pipeline, and says in the user's terms why it failed.
class BusErrors {
 public:
  /// `media` is `video` or `audio`. Of `remote` input, a failure to read means `unreachable`.
  BusErrors(std::string_view media, bool remote) : media_(media), remote_(remote) {}

  /// Returns an error if the message is one. Its text is not yet redacted.
  std::optional<SourceError> read(GstMessage* message);

  /// For input that has ended and given nothing.
  SourceError nothing_found() const;

 private:
  void note_missing_plugin(const GstStructure* report);
  SourceError explain(GstMessage* message) const;

  std::string_view media_;
  bool remote_;
  /// Plugins are reported missing before the error that they cause, if they cause one.
  std::string missing_;
};

}  // namespace penstock::gst
