#include "plugins/media/decoders/nvdec_session.hpp"

#define FFNV_LOG_FUNC(...)
#define FFNV_DEBUG_LOG_FUNC(...)
#include <ffnvcodec/dynlink_loader.h>

#include <array>

#include "kernels/gpu.hpp"
#include "pipeline/api/log.hpp"

namespace penstock::media {
namespace {

constexpr int kOutOfMemory = 2;

bool is_deep(const CUVIDEOFORMAT& format) {
  return format.bit_depth_luma_minus8 > 0;
}

cudaVideoSurfaceFormat surface_format_for(const CUVIDEOFORMAT& format) {
  if (format.chroma_format == cudaVideoChromaFormat_444) {
    return is_deep(format) ? cudaVideoSurfaceFormat_YUV444_16Bit : cudaVideoSurfaceFormat_YUV444;
  }
  return is_deep(format) ? cudaVideoSurfaceFormat_P016 : cudaVideoSurfaceFormat_NV12;
}

/// It neither crops nor scales nor deinterlaces, so the bytes are those that the standard gives.
CUVIDDECODECREATEINFO plan_for(const CUVIDEOFORMAT& format, Seating seating) {
  CUVIDDECODECREATEINFO plan{};
  plan.CodecType = format.codec;
  plan.ChromaFormat = format.chroma_format;
  plan.bitDepthMinus8 = format.bit_depth_luma_minus8;
  plan.OutputFormat = surface_format_for(format);
  plan.ulWidth = plan.ulMaxWidth = plan.ulTargetWidth = format.coded_width;
  plan.ulHeight = plan.ulMaxHeight = plan.ulTargetHeight = format.coded_height;
  plan.ulNumDecodeSurfaces = seating.seats > 1
                                 ? seating.seats * seating.pictures
                                 : std::max<std::uint32_t>(format.min_num_decode_surfaces, 2);
  plan.ulNumOutputSurfaces = 1;
  plan.ulCreationFlags = cudaVideoCreate_PreferCUVID;
  plan.DeinterlaceMode = cudaVideoDeinterlaceMode_Weave;
  return plan;
}

/// The driver does not say. It keeps motion vectors and such beside each surface.
std::size_t bytes_for(const CUVIDEOFORMAT& format, std::size_t surfaces) {
  const std::size_t halves = format.chroma_format == cudaVideoChromaFormat_444 ? 6 : 3;
  const std::size_t picture_bytes =
      halves * format.coded_width * format.coded_height / (is_deep(format) ? 1 : 2);
  return (surfaces + 2) * picture_bytes * 5 / 4 + (std::size_t{4} << 20);
}

}  // namespace

const CuvidFunctions& cuvid() {
  static const CuvidFunctions* const functions = [] {
    CuvidFunctions* loaded = nullptr;
    cuvid_load_functions(&loaded, nullptr);
    return loaded;
  }();
  if (functions && functions->cuvidGetDecoderCaps && functions->cuvidGetDecodeStatus) {
    return *functions;
  }
  throw std::runtime_error(
      "the driver's libnvcuvid.so.1 cannot be loaded; install it, or give the container the video "
      "capability (NVIDIA_DRIVER_CAPABILITIES=compute,utility,video)");
}

void NvdecSession::check(const CUVIDEOFORMAT& format, Codec codec) {
  CUVIDDECODECAPS caps{};
  caps.eCodecType = format.codec;
  caps.eChromaFormat = format.chroma_format;
  caps.nBitDepthMinus8 = format.bit_depth_luma_minus8;
  const unsigned width = format.coded_width;
  const unsigned height = format.coded_height;
  // Of an odd size it would scale the picture.
  if (cuvid().cuvidGetDecoderCaps(&caps) == CUDA_SUCCESS && caps.bIsSupported &&
      (caps.nOutputFormatMask >> surface_format_for(format) & 1) != 0 &&
      format.bit_depth_chroma_minus8 == format.bit_depth_luma_minus8 && (width | height) % 2 == 0 &&
      width >= caps.nMinWidth && height >= caps.nMinHeight && width <= caps.nMaxWidth &&
      height <= caps.nMaxHeight && width * height / 256 <= caps.nMaxMBCount) {
    return;
  }
  constexpr std::array kChroma{"grey", "4:2:0", "4:2:2", "4:4:4"};
  throw DecoderRefusal(concat("NVDEC does not take ", name_of(codec), " of ",
                              format.display_area.right - format.display_area.left, "×",
                              format.display_area.bottom - format.display_area.top, ", ",
                              8 + format.bit_depth_luma_minus8, "-bit ",
                              kChroma.at(format.chroma_format)));
}

NvdecSession::NvdecSession(const CUVIDEOFORMAT& format, Seating seating, PictureMemory& memory)
    : made_(plan_for(format, seating)), has_seats_(seating.seats > 1) {
  try {
    reserved_ = memory.reserve(bytes_for(format, made_.ulNumDecodeSurfaces));
  } catch (const std::runtime_error& error) {
    throw DecoderRefusal(concat("NVDEC gets ", error.what()), DecoderRefusal::Of::room);
  }
  const int status = cuvid().cuvidCreateDecoder(&decoder_, &made_);
  if (status == kOutOfMemory) {
    throw DecoderRefusal("the GPU has no memory or no session left for NVDEC",
                         DecoderRefusal::Of::room);
  }
  if (status != CUDA_SUCCESS) {
    throw DecoderRefusal(concat("NVDEC makes no decoder for it: CUDA error ", status));
  }
}

NvdecSession::~NvdecSession() {
  cuvid().cuvidDestroyDecoder(decoder_);
}

bool NvdecSession::fits(const CUVIDEOFORMAT& format, Seating seating) const {
  const CUVIDDECODECREATEINFO plan = plan_for(format, seating);
  // The trial of seats speaks only for a session that has had them from the start.
  if (seating.seats > 1 && !has_seats_) return false;
  return plan.CodecType == made_.CodecType && plan.ChromaFormat == made_.ChromaFormat &&
         plan.bitDepthMinus8 == made_.bitDepthMinus8 && plan.ulWidth == made_.ulWidth &&
         plan.ulHeight == made_.ulHeight && plan.ulNumDecodeSurfaces <= made_.ulNumDecodeSurfaces;
}

bool NvdecSession::decode(CUVIDPICPARAMS& picture) {
  return cuvid().cuvidDecodePicture(decoder_, &picture) == CUDA_SUCCESS;
}

Picture NvdecSession::copy_out(int surface, const CUVIDEOFORMAT& format, PictureMemory& memory) {
  const bool is_444 = format.chroma_format == cudaVideoChromaFormat_444;
  const int shift = is_444 ? 0 : 1;
  const auto& shown = format.display_area;
  kernels::ToNv12Args args{.is_interleaved = !is_444,
                           .bits = is_deep(format) ? 16 : 8,
                           .chroma_shift_x = shift,
                           .chroma_shift_y = shift,
                           .width = shown.right - shown.left,
                           .height = shown.bottom - shown.top};
  Picture picture = lend_nv12(args, memory, true);

  CUVIDPROCPARAMS how{};
  how.progressive_frame = 1;  // Both fields, as they are.
  how.output_stream = kernels::gpu::worker_stream();
  unsigned long long address = 0;
  unsigned pitch = 0;
  if (const int status = cuvid().cuvidMapVideoFrame(decoder_, surface, &address, &pitch, &how)) {
    throw DecoderRefusal(
        concat("NVDEC failed: CUDA error ", status),
        status == kOutOfMemory ? DecoderRefusal::Of::room : DecoderRefusal::Of::stream);
  }
  const std::shared_ptr<void> unmap(
      nullptr, [&](void*) { cuvid().cuvidUnmapVideoFrame(decoder_, address); });

  const std::size_t sample_bytes = args.bits / 8;
  const auto plane = [&](std::size_t index, std::size_t top, std::size_t left) {
    const std::size_t row = index * made_.ulTargetHeight + top;
    return kernels::SamplePlane{
        reinterpret_cast<const std::byte*>(address) + row * pitch + left * sample_bytes, pitch};
  };
  args.luma = plane(0, shown.top, shown.left);
  args.u = plane(1, shown.top >> shift, shown.left);
  args.v = is_444 ? plane(2, shown.top, shown.left) : plane(1, shown.top / 2, shown.left + 1);
  kernels::to_nv12_cuda(args, how.output_stream);
  kernels::gpu::finish_work();
  return picture;
}

std::optional<bool> NvdecSession::is_damaged(int surface) {
  CUVIDGETDECODESTATUS status{};
  if (cuvid().cuvidGetDecodeStatus(decoder_, surface, &status) != CUDA_SUCCESS) return false;
  if (status.decodeStatus == cuvidDecodeStatus_InProgress) return std::nullopt;
  return status.decodeStatus == cuvidDecodeStatus_Error ||
         status.decodeStatus == cuvidDecodeStatus_Error_Concealed;
}

}  // namespace penstock::media
