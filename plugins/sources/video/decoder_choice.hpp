#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "pipeline/api/source.hpp"
#include "plugins/sources/gstreamer/playback.hpp"
#include "plugins/sources/video/cuda_context.hpp"

namespace penstock::gst {

/// Does what a source's `decode` says, and tells when `auto` ends up in software beside a GPU. It
/// lasts as long as its source, and belongs to that source's thread.
class DecoderChoice {
 public:
  /// `auto`, `hardware` or `software`.
  explicit DecoderChoice(const std::string& decode)
      : wants_hardware_(decode != "software"), needs_hardware_(decode == "hardware") {}

  /// Before each playback runs. Returns the context that its frames may lie in, or null. Throws
  /// `SourceError` if `hardware` cannot be had.
  const CudaContext* set_up(Playback& playback, Ingest& ingest);

  /// After a playback has thrown `error`: whether to try again at once. If so, the next playback
  /// alone decodes in software.
  bool falls_back(const Playback& playback, const Ingest& ingest, const SourceError& error);

 private:
  void watch(Playback& playback, const Ingest& ingest, GstElement* decoder);
  /// Throws for `hardware`. Any thread.
  void do_without(const Ingest& ingest, const std::string& reason);

  bool wants_hardware_;
  bool needs_hardware_;
  bool hardware_failed_ = false;
  std::atomic<bool> uses_hardware_ = false;

  std::mutex told_mutex_;
  std::string told_;  ///< The last reason, so that a loop or a reconnect does not repeat it.
};

}  // namespace penstock::gst
