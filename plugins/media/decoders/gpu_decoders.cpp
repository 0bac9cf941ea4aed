// Stands in for the GPU's decoders that this build lacks.

#include "plugins/media/decoders/gpu_decoders.hpp"

namespace penstock::media {

#ifndef PENSTOCK_WITH_CUDA
GpuDecoders find_nvdec(int /*gpu*/) {
  return {.why_none = "this build has no CUDA"};
}
#endif

#ifndef PENSTOCK_WITH_NVJPEG
GpuDecoders find_nvjpeg(int /*gpu*/) {
  return {.why_none = "this build has no nvJPEG; with CUDA, run scripts/build again"};
}
#endif

}  // namespace penstock::media
