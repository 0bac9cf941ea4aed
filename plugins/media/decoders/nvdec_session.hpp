#pragma once

#include <ffnvcodec/dynlink_cuda.h>
// It needs the types of that one.
#include <ffnvcodec/dynlink_nvcuvid.h>

#include <memory>
#include <string>

#include "plugins/media/decoders/gpu_decoders.hpp"

struct CuvidFunctions;

namespace penstock::media {

/// NVDEC's functions, which the driver brings. Throws `std::runtime_error` if it does not.
const CuvidFunctions& cuvid();

/// One of the decoders that the driver makes, with its surfaces. Making one takes 30 to 60 ms, so
/// it serves any stream that it fits. One thread at a time uses it, with the GPU's context current.
class NvdecSession {
 public:
  /// Throws `DecoderRefusal` if the GPU does not decode such a stream.
  static void check(const CUVIDEOFORMAT& format, Codec codec);

  /// Throws `DecoderRefusal`.
  NvdecSession(const CUVIDEOFORMAT& format, Seating seating, PictureMemory& memory);
  NvdecSession(const NvdecSession&) = delete;
  NvdecSession& operator=(const NvdecSession&) = delete;
  ~NvdecSession();

  bool fits(const CUVIDEOFORMAT& format, Seating seating) const;
  int surfaces() const { return static_cast<int>(made_.ulNumDecodeSurfaces); }

  /// Starts on a picture, and returns false if the driver refuses it.
  bool decode(CUVIDPICPARAMS& picture);
  /// Waits for the surface's picture, and copies what is shown of it into a slot.
  Picture copy_out(int surface, const CUVIDEOFORMAT& format, PictureMemory& memory);
  /// Nothing while the picture is being decoded.
  std::optional<bool> is_damaged(int surface);

 private:
  CUVIDDECODECREATEINFO made_{};
  bool has_seats_;
  std::shared_ptr<void> reserved_;
  CUvideodecoder decoder_ = nullptr;
};

}  // namespace penstock::media
