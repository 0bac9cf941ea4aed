#include "plugins/sources/gstreamer/properties.hpp"

#include <span>

#include "plugins/sources/gstreamer/handles.hpp"

namespace penstock::gst {
namespace {

GParamSpec* property_of(GstElement* element, const char* name) {
  return g_object_class_find_property(G_OBJECT_GET_CLASS(element), name);
}

}  // namespace

bool has_property(GstElement* element, const char* name) {
  return property_of(element, name) != nullptr;
}

std::string text_of(GstElement* element, const char* name) {
  const GParamSpec* property = property_of(element, name);
  if (!property || property->value_type != G_TYPE_STRING || !(property->flags & G_PARAM_READABLE)) {
    return "";
  }
  gchar* text = nullptr;
  g_object_get(element, name, &text, nullptr);
  return text ? Handle<gchar>(text).get() : "";
}

std::map<std::string, std::string> text_properties(GstElement* element) {
  guint count = 0;
  const std::unique_ptr<GParamSpec*, void (*)(void*)> all(
      g_object_class_list_properties(G_OBJECT_GET_CLASS(element), &count), g_free);
  std::map<std::string, std::string> texts;
  for (const GParamSpec* property : std::span(all.get(), count)) {
    const bool is_settable = (property->flags & G_PARAM_READWRITE) == G_PARAM_READWRITE;
    if (property->value_type != G_TYPE_STRING || !is_settable) continue;
    texts[property->name] = text_of(element, property->name);
  }
  return texts;
}

void set_default(GstElement* element, const char* name, const std::string& text) {
  GParamSpec* property = property_of(element, name);
  if (!property) return;
  GValue value = G_VALUE_INIT;
  g_object_get_property(G_OBJECT(element), name, &value);
  const bool untouched = g_param_value_defaults(property, &value) != 0;
  g_value_unset(&value);
  if (untouched) gst_util_set_object_arg(G_OBJECT(element), name, text.c_str());
}

}  // namespace penstock::gst
