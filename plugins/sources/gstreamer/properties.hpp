#pragma once

#include <gst/gst.h>

#include <map>
#include <string>

// Properties that an element may or may not have.

namespace penstock::gst {

bool has_property(GstElement* element, const char* name);

/// Empty unless the element has such a string, and lets it be read.
std::string text_of(GstElement* element, const char* name);

/// By name, the element's strings that can be read and set.
std::map<std::string, std::string> text_properties(GstElement* element);

/// Does nothing if the element lacks the property, or a `launch` description has set it.
void set_default(GstElement* element, const char* name, const std::string& text);

}  // namespace penstock::gst
