#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/registry.hpp"
#include "plugins/sources/gstreamer/handles.hpp"

// What this machine has of GStreamer, and which package brings what it lacks.

namespace penstock::gst {

/// Initialises GStreamer, once, from any thread. It must come before any use of GIO too. Throws
/// `SourceError`.
void start();

/// Keeps the bins that pick their own elements from picking this one. A description may name it.
void never_choose(const char* factory);

/// Throws `SourceError` if the element is not installed.
Handle<GstElement> make_element(const char* factory);

/// Such as `filesrc`; empty for a bin made by hand.
std::string_view factory_of(GstElement* element);

/// Whether the element is of one of the types in `kind`, and for one of its media if it has any.
bool is_a(GstElement* element, GstElementFactoryListType kind);

// Messages that name what is missing, and its package if that is known.
std::string missing_element(std::string_view factory);
std::string missing_decoder(std::string_view media_type, std::string_view description);
std::string missing_protocol(std::string_view scheme);

/// The version, and the elements that common inputs need.
std::vector<Finding> diagnose();

}  // namespace penstock::gst
