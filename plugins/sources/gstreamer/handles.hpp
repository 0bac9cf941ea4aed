#pragma once

#include <gst/gst.h>

#include <memory>

namespace penstock::gst {

struct Release {
  void operator()(GstBuffer* buffer) const { gst_buffer_unref(buffer); }
  void operator()(GstBufferList* list) const { gst_buffer_list_unref(list); }
  void operator()(GstCaps* caps) const { gst_caps_unref(caps); }
  void operator()(GstMessage* message) const { gst_message_unref(message); }
  void operator()(GstParseContext* context) const { gst_parse_context_free(context); }
  void operator()(GstSample* sample) const { gst_sample_unref(sample); }
  void operator()(GError* error) const { g_error_free(error); }
  void operator()(gchar* text) const { g_free(text); }
  void operator()(gchar** texts) const { g_strfreev(texts); }
  void operator()(GstAllocator* allocator) const { gst_object_unref(allocator); }
  void operator()(GstBufferPool* pool) const { gst_object_unref(pool); }
  void operator()(GstBus* bus) const { gst_object_unref(bus); }
  void operator()(GstElement* element) const { gst_object_unref(element); }
  void operator()(GstElementFactory* factory) const { gst_object_unref(factory); }
  void operator()(GstPad* pad) const { gst_object_unref(pad); }
};

/// Owns one full reference.
template <class T>
using Handle = std::unique_ptr<T, Release>;

/// For a new object, whose reference may be floating. It may be null.
template <class T>
Handle<T> adopt(T* object) {
  return Handle<T>(object ? static_cast<T*>(g_object_take_ref(object)) : nullptr);
}

inline Handle<GstPad> pad_of(GstElement* element, const char* name) {
  return Handle<GstPad>(gst_element_get_static_pad(element, name));
}

}  // namespace penstock::gst
