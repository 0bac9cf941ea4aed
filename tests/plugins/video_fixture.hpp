#pragma once

#include <gtest/gtest.h>

#include <string>

#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "tests/plugins/fake_ingest.hpp"
#include "tests/plugins/make_plugin.hpp"
#include "tests/support/scratch_folder.hpp"

namespace penstock {

class Video : public testing::Test {
 protected:
  /// GStreamer only prints a misuse, such as dropping a pipeline that has not stopped.
  Video() { g_log_set_fatal_mask("GStreamer", G_LOG_LEVEL_CRITICAL); }

  static const SourceType& type() { return builtin_types().sources().at("video"); }

  /// Runs a source once. Returns "", or its error as `state: message`.
  static std::string play(const Setting::Table& params, FakeIngest& ingest,
                          const std::stop_token& stop = {}) {
    try {
      make_plugin(type(), params)->run(ingest, stop);
      return "";
    } catch (const SourceError& error) {
      return concat(name_of(error.state), ": ", error.what());
    }
  }

  static bool has_element(const char* name) {
    gst::start();
    return gst::Handle<GstElementFactory>(gst_element_factory_find(name)) != nullptr;
  }

  /// Writes what `description` gives to a file, and returns its path.
  std::string record(const std::string& name, const std::string& description) const {
    gst::start();
    const std::string whole = description + " ! filesink name=file";
    const auto pipeline = gst::adopt(gst_parse_launch(whole.c_str(), nullptr));
    gst_child_proxy_set(GST_CHILD_PROXY(pipeline.get()), "file::location",
                        folder_.path(name).c_str(), nullptr);
    gst_element_set_state(pipeline.get(), GST_STATE_PLAYING);
    const gst::Handle<GstMessage> end(gst_bus_timed_pop_filtered(
        GST_ELEMENT_BUS(pipeline.get()), GST_CLOCK_TIME_NONE,
        static_cast<GstMessageType>(GST_MESSAGE_EOS | GST_MESSAGE_ERROR)));
    gst_element_set_state(pipeline.get(), GST_STATE_NULL);
    EXPECT_EQ(GST_MESSAGE_TYPE(end.get()), GST_MESSAGE_EOS) << description;
    return folder_.path(name);
  }

  /// The start of a description: so many frames, 10 a second.
  static std::string frames(int count, const std::string& more_caps = "") {
    return concat("videotestsrc pattern=ball num-buffers=", count,
                  " ! video/x-raw,framerate=10/1,format=I420", more_caps);
  }

  ScratchFolder folder_;
};

}  // namespace penstock
