#include "plugins/sinks/recording/output.hpp"

#include <gst/app/gstappsrc.h>

#include <algorithm>
#include <stdexcept>
#include <thread>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/bus_errors.hpp"
#include "plugins/sources/gstreamer/credentials.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/gstreamer/properties.hpp"

namespace penstock::gst {
namespace {

using namespace std::chrono_literals;

constexpr const char* kSourceName = "penstock_input";

/// With no display, `autovideosink` only warns, and then throws the pictures away.
bool says_no_display(GstMessage* message) {
  return GST_MESSAGE_TYPE(message) == GST_MESSAGE_WARNING && GST_IS_ELEMENT(message->src) &&
         factory_of(GST_ELEMENT(message->src)) == "autovideosink";
}

void add_children(GstElement* bin, std::vector<Handle<GstElement>>& found) {
  for (const GList* each = GST_BIN_CHILDREN(bin); each; each = each->next) {
    GstElement* child = found.emplace_back(GST_ELEMENT(gst_object_ref(each->data))).get();
    if (G_OBJECT_TYPE(child) == GST_TYPE_BIN) add_children(child, found);
  }
}

}  // namespace

Output::Output(const std::string& description) {
  gst::start();
  const std::string whole = concat("appsrc name=", kSourceName, " format=time ! ", description);
  const Handle<GstParseContext> context(gst_parse_context_new());
  const Hush hush;
  GError* raw_error = nullptr;
  pipeline_ =
      adopt(gst_parse_launch_full(whole.c_str(), context.get(), GST_PARSE_FLAG_NONE, &raw_error));
  const Handle<GError> error(raw_error);
  const Handle<gchar*> missing(gst_parse_context_get_missing_elements(context.get()));
  if (missing && g_error_matches(error.get(), GST_PARSE_ERROR, GST_PARSE_ERROR_NO_SUCH_ELEMENT)) {
    throw std::runtime_error(missing_element(*missing));
  }
  if (error) {
    throw std::runtime_error(
        concat("launch is not a valid description: ", redact(error->message, "")));
  }
  if (!GST_OBJECT_FLAG_IS_SET(pipeline_.get(), GST_ELEMENT_FLAG_SINK)) {
    throw std::runtime_error("launch has no sink element, such as autovideosink");
  }
  source_ = element(kSourceName);
  bus_.reset(gst_element_get_bus(pipeline_.get()));
}

Output::~Output() {
  for (const auto& writer : writers_) writer->give_up();
  if (!stopped_.valid()) return;
  stop_.set_value();
  stopped_.wait_for(100ms);
}

Handle<GstElement> Output::element(const char* name) const {
  return Handle<GstElement>(gst_bin_get_by_name(GST_BIN(pipeline_.get()), name));
}

std::vector<Handle<GstElement>> Output::elements() const {
  std::vector<Handle<GstElement>> found;
  add_children(pipeline_.get(), found);
  return found;
}

void Output::wait_for_disk_at(GstElement* filesink) {
  auto writer = PatientWriter::take_over(filesink, text_of(filesink, "location"));
  if (writer) writers_.push_back(std::move(writer));
}

void Output::check_disks() const {
  for (const auto& writer : writers_) writer->check();
}

bool Output::is_over(std::chrono::steady_clock::time_point deadline) const {
  if (std::chrono::steady_clock::now() < deadline) return false;
  for (const auto& writer : writers_) writer->check_returned();
  return true;
}

void Output::start(const GstCaps* caps, std::size_t room_bytes) {
  for (const auto& each : elements()) secrets_->add_properties(each.get());
  room_bytes_ = room_bytes;
  gst_app_src_set_caps(GST_APP_SRC(source_.get()), caps);
  std::promise<void> stopped;
  stopped_ = stopped.get_future();
  // Either change of state can wait for ever, as for a pipe that nobody reads. This thread owns all
  // that it uses, so that it can be left behind.
  std::thread([pipeline = Handle<GstElement>(GST_ELEMENT(gst_object_ref(pipeline_.get()))),
               secrets = secrets_, stop = stop_.get_future(),
               stopped = std::move(stopped)]() mutable {
    if (gst_element_set_state(pipeline.get(), GST_STATE_PLAYING) == GST_STATE_CHANGE_FAILURE) {
      // An element's own report, if it made one, is read first.
      GST_ELEMENT_ERROR(pipeline.get(), CORE, STATE_CHANGE, ("it cannot start"), (nullptr));
    }
    stop.wait();
    gst_element_set_state(pipeline.get(), GST_STATE_NULL);
    pipeline.reset();
    stopped.set_value();
  }).detach();
}

bool Output::wait_for_room(std::chrono::milliseconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (auto pause = 0ms;; pause = 2ms) {
    if (read_bus(pause)) throw std::runtime_error("it takes no more");
    check_disks();
    if (gst_app_src_get_current_level_bytes(GST_APP_SRC(source_.get())) < room_bytes_) return true;
    if (is_over(deadline)) return false;
  }
}

void Output::push(Handle<GstBuffer> buffer) {
  gst_app_src_push_buffer(GST_APP_SRC(source_.get()), buffer.release());
}

void Output::end() {
  gst_app_src_end_of_stream(GST_APP_SRC(source_.get()));
}

bool Output::wait_for_end(std::chrono::milliseconds limit) {
  end();
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!read_bus(std::min(limit, 10ms))) {
    check_disks();
    if (is_over(deadline)) return false;
  }
  return true;
}

bool Output::read_bus(std::chrono::milliseconds limit) {
  constexpr auto kWanted =
      static_cast<GstMessageType>(GST_MESSAGE_ERROR | GST_MESSAGE_WARNING | GST_MESSAGE_EOS);
  const std::int64_t deadline_ns = steady_ns() + std::chrono::nanoseconds(limit).count();
  while (const Handle<GstMessage> message{gst_bus_timed_pop_filtered(
      bus_.get(), std::max<std::int64_t>(0, deadline_ns - steady_ns()), kWanted)}) {
    if (GST_MESSAGE_TYPE(message.get()) == GST_MESSAGE_EOS) return true;
    if (GST_MESSAGE_TYPE(message.get()) == GST_MESSAGE_ERROR)
      throw std::runtime_error(parse_error(message.get(), *secrets_).text);
    if (says_no_display(message.get())) throw std::runtime_error("autovideosink finds no display");
  }
  return false;
}

std::string fragmenting(const char* muxer) {
  return concat(muxer, " name=muxer fragment-duration=500 trak-timescale=90000");
}

}  // namespace penstock::gst
