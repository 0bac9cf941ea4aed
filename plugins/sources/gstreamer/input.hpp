#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/param.hpp"
#include "plugins/sources/gstreamer/credentials.hpp"

namespace penstock::gst {

/// `uri`, `launch`, the credentials, `transport` and `latency_ms`.
std::vector<Param> input_params();

/// What a source reads and how it connects. Making one does not start GStreamer.
struct Input {
  /// From `input_params` and `timeline_params`. Throws `SettingError`.
  explicit Input(const Setting& params);

  /// Whether `uri` leads beyond files and pipes.
  bool is_remote() const;

  // Either `uri` or `launch` is empty.
  std::string uri;
  std::string launch;
  std::string path;  ///< If `uri` is a file's.

  Credentials credentials;
  std::string transport;
  std::int64_t latency_ms;
  double stall_timeout_s;
  bool loop;  ///< Never for standard input, which cannot be read again.
};

/// Whether URIs that start so are those of cameras and streams, which have no end.
bool is_live_scheme(std::string_view uri);

}  // namespace penstock::gst
