#include "plugins/sources/gstreamer/launch.hpp"

#include "pipeline/api/log.hpp"
#include "pipeline/api/source.hpp"
#include "plugins/sources/gstreamer/credentials.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/gstreamer/secrets.hpp"

namespace penstock::gst {
namespace {

/// Such an element is linked only once it runs, so the text has to tell which one is last.
GstElement* last_decoder_of(GstElement* bin, std::string_view description) {
  std::string_view last = description.substr(description.rfind('!') + 1);
  last.remove_prefix(std::min(last.find_first_not_of(" \t\r\n"), last.size()));
  const std::string_view factory = last.substr(0, last.find_first_of(" \t\r\n"));
  if (factory != "decodebin" && factory != "uridecodebin") return nullptr;
  // The latest child comes first.
  for (const GList* child = GST_BIN_CHILDREN(bin); child; child = child->next) {
    if (factory_of(GST_ELEMENT(child->data)) == factory) return GST_ELEMENT(child->data);
  }
  return nullptr;
}

}  // namespace

Launched launch(const std::string& description) {
  // With an element of ours at the end, a description may finish in caps or in dynamic pads.
  constexpr const char* kLast = "penstock_output";
  const std::string whole = concat(description, " ! identity name=", kLast);
  const Handle<GstParseContext> context(gst_parse_context_new());
  const Hush hush;
  GError* raw_error = nullptr;
  Launched launched{.bin = adopt(gst_parse_launch_full(whole.c_str(), context.get(),
                                                       GST_PARSE_FLAG_PLACE_IN_BIN, &raw_error))};
  const Handle<GError> error(raw_error);
  GstElement* bin = launched.bin.get();

  // An element with a bad property is listed as missing too.
  const Handle<gchar*> missing(gst_parse_context_get_missing_elements(context.get()));
  if (missing && g_error_matches(error.get(), GST_PARSE_ERROR, GST_PARSE_ERROR_NO_SUCH_ELEMENT)) {
    throw SourceError(SourceState::unsupported, missing_element(*missing));
  }
  if (bin && GST_OBJECT_FLAG_IS_SET(bin, GST_ELEMENT_FLAG_SINK)) {
    throw SourceError(SourceState::failed, "launch has a sink of its own; leave it out");
  }
  if (error || !bin) {
    throw SourceError(SourceState::failed,
                      concat("launch is not a valid description: ",
                             error ? redact(error->message, "") : "it builds nothing"));
  }
  if (!GST_IS_BIN(bin) || !GST_OBJECT_FLAG_IS_SET(bin, GST_ELEMENT_FLAG_SOURCE)) {
    throw SourceError(SourceState::failed, "launch has no source element, such as videotestsrc");
  }

  const Handle<GstElement> last(gst_bin_get_by_name(GST_BIN(bin), kLast));
  if (!last) throw SourceError(SourceState::failed, "launch has a quote that is not closed");
  launched.output = gst_ghost_pad_new("src", pad_of(last.get(), "src").get());
  gst_element_add_pad(bin, launched.output);
  if (gst_pad_is_linked(pad_of(last.get(), "sink").get())) {
    launched.caps.reset(gst_pad_query_caps(launched.output, nullptr));
  } else {
    launched.last_decoder = last_decoder_of(bin, description);
  }
  return launched;
}

}  // namespace penstock::gst
