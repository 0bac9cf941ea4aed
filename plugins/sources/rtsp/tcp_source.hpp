#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "plugins/sources/gstreamer/handles.hpp"
#include "plugins/sources/rtsp/tcp_stream.hpp"

namespace penstock::rtsp {

/// Both run on the element's streaming thread.
struct TcpSourceCalls {
  /// It may wait until the stop, which is requested when the element is shut down.
  std::function<std::unique_ptr<TcpStream>(GstElement* element, const std::stop_token& stop)> open;
  /// Is called while an exception is being handled. The element posts no error of its own.
  std::function<void()> fail;
};

/// A live source element that pushes the packets of a `TcpStream`. Its streaming thread is its only
/// one, and does the connecting too. It plays once.
gst::Handle<GstElement> make_tcp_source(TcpSourceCalls calls);

}  // namespace penstock::rtsp
