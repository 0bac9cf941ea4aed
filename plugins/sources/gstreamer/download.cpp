#include "plugins/sources/gstreamer/download.hpp"

#include <gst/app/gstappsink.h>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/gstreamer/properties.hpp"

namespace penstock::gst {
namespace {

constexpr GstClockTime kPollNs = 20'000'000;
constexpr guint kBuffersAhead = 16;

}  // namespace

Download::Download(const Input& input, std::string_view media, std::stop_token stop)
    : input_(input),
      stop_(std::move(stop)),
      server_(input, secrets_),
      errors_(media, true, secrets_),
      pipeline_(inbox_.make_pipeline()),
      source_(adopt(gst_element_make_from_uri(GST_URI_SRC, input.uri.c_str(), nullptr, nullptr))),
      sink_(make_element("appsink")) {
  if (!source_) throw SourceError(SourceState::unsupported, missing_protocol("http"));
  server_.set_up(source_.get());
  // Or else a radio's server puts titles between the bytes.
  set_default(source_.get(), "iradio-mode", "false");
  g_object_set(sink_.get(), "sync", FALSE, "async", FALSE, "max-buffers", kBuffersAhead,
               "enable-last-sample", FALSE, nullptr);
  gst_bin_add_many(GST_BIN(pipeline_.get()), source_.get(), sink_.get(), nullptr);
  gst_element_link(source_.get(), sink_.get());
  gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);
}

Download::~Download() {
  // Twice, as for a playback.
  gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
  gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
}

std::string Download::next() {
  GstAppSink* sink = GST_APP_SINK(sink_.get());
  for (const std::int64_t start_ns = steady_ns(); !stop_.stop_requested();) {
    const bool is_over = gst_app_sink_is_eos(sink);
    if (const Handle<GstSample> sample{gst_app_sink_try_pull_sample(sink, kPollNs)}) {
      GstBuffer* buffer = gst_sample_get_buffer(sample.get());
      std::string piece(gst_buffer_get_size(buffer), '\0');
      gst_buffer_extract(buffer, 0, piece.data(), piece.size());
      bytes_ += std::ssize(piece);
      if (piece.empty()) continue;
      return piece;
    }
    check_messages();
    if (is_over) {
      if (bytes_ >= length().value_or(0)) break;
      fail({SourceState::unreachable,
            concat("the server closed after ", bytes_, " of ", length().value_or(0), " bytes")});
    }
    if (to_seconds(steady_ns() - start_ns) > input_.stall_timeout_s) {
      fail({SourceState::stalled, concat("no data for ", input_.stall_timeout_s, " s")});
    }
  }
  return "";
}

std::optional<std::int64_t> Download::length() const {
  gint64 bytes = 0;
  gst_element_query_duration(source_.get(), GST_FORMAT_BYTES, &bytes);
  return bytes > 0 ? std::optional<std::int64_t>(bytes) : std::nullopt;
}

void Download::check_messages() {
  while (const Handle<GstMessage> message = inbox_.wait(0)) {
    if (const auto error = errors_.read(message.get())) fail(*error);
  }
}

void Download::fail(const SourceError& error) const {
  const bool is_vague =
      error.state == SourceState::unreachable || error.state == SourceState::stalled;
  throw bytes_ == 0 && is_vague ? server_.fault(stop_).value_or(error) : error;
}

}  // namespace penstock::gst
