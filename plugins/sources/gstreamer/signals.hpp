#pragma once

#include <gst/gst.h>

#include <functional>
#include <type_traits>

#include "plugins/sources/gstreamer/playback.hpp"

namespace penstock::gst {

/// Handles a signal that returns nothing, for as long as the element lives. An exception in
/// `callback` fails the playback.
template <class... Arguments>
void on_signal(Playback& playback, GstElement* element, const char* signal,
               std::type_identity_t<std::function<void(Arguments...)>> callback) {
  struct Closure {
    Playback* playback;
    std::function<void(Arguments...)> callback;
  };
  const auto call = +[](GstElement*, Arguments... arguments, gpointer data) {
    const Closure& closure = *static_cast<Closure*>(data);
    try {
      closure.callback(arguments...);
    } catch (...) {
      closure.playback->fail();
    }
  };
  g_signal_connect_data(
      element, signal, G_CALLBACK(call), new Closure{&playback, std::move(callback)},
      [](gpointer data, GClosure*) { delete static_cast<Closure*>(data); }, GConnectFlags{});
}

}  // namespace penstock::gst
