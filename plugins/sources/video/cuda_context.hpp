#pragma once

#include <gst/gst.h>

#include <cstddef>
#include <memory>
#include <span>

#include "plugins/sources/gstreamer/slot_allocator.hpp"

namespace penstock::gst {

/// A GPU's primary context, lent to GStreamer's decoders so that our kernels read their frames in
/// place. It lasts as long as the process, and any thread may use it.
///
/// GStreamer calls its CUDA library unstable, so all use of it is here. That library and the driver
/// are loaded on first use: the service runs without either.
class CudaContext {
 public:
  /// Throws `SourceError`.
  static const CudaContext& of(int gpu);

  /// Before the pipeline starts. Without it, each decoder would make a context of its own.
  void share_with(GstElement* pipeline) const;

  /// The buffer's bytes on the device, fully written, if they lie in one piece of this context's
  /// memory; or else nothing. Valid while the buffer is held.
  std::span<const std::byte> device_bytes(GstBuffer* buffer) const;

  /// As `gst::hold`, for a buffer that has `device_bytes`.
  Ref<Slot> hold(GstBuffer* buffer, std::shared_ptr<HeldCount> count) const;

 private:
  class HeldFrame;

  explicit CudaContext(int gpu);

  void* primary_ = nullptr;
  void* wrapped_ = nullptr;
  GstContext* shared_ = nullptr;
};

}  // namespace penstock::gst
