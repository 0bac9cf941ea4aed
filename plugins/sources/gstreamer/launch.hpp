#pragma once

#include <string>

#include "plugins/sources/gstreamer/handles.hpp"

namespace penstock::gst {

/// A user's description, built.
struct Launched {
  Handle<GstElement> bin;
  /// Its one source pad, which belongs to `bin`.
  GstPad* output = nullptr;
  /// What may come out. Null if the last element has no pad until it runs, as a `decodebin`.
  Handle<GstCaps> caps;
  /// That element, if it is a `decodebin` or a `uridecodebin`. It belongs to `bin`.
  GstElement* last_decoder = nullptr;
};

/// Throws `SourceError`.
Launched launch(const std::string& description);

}  // namespace penstock::gst
