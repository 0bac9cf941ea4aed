#include <ffnvcodec/dynlink_loader.h>

#include <utility>

#include "pipeline/api/log.hpp"
#include "tests/bench/bare/decoder.hpp"

namespace penstock::bench {
namespace {

void check(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS)
    throw std::runtime_error(
        concat("bare NVDEC: ", call, " gave error ", static_cast<int>(result)));
}

/// The driver's functions, which stay loaded until the process ends.
struct Driver {
  Driver() {
    if (cuda_load_functions(&cuda, nullptr) != 0 || cuvid_load_functions(&cuvid, nullptr) != 0)
      throw std::runtime_error("bare NVDEC: cannot load libcuda and libnvcuvid");
    check(cuda->cuInit(0), "cuInit");
  }

  CudaFunctions* cuda = nullptr;
  CuvidFunctions* cuvid = nullptr;
};

const Driver& driver() {
  static const Driver kDriver;
  return kDriver;
}

class BareNvdec final : public BareDecoder {
 public:
  /// Apart from the constructor, so that the destructor frees what a failure leaves.
  void open(int gpu) {
    check(cuda_.cuDeviceGet(&device_, gpu), "cuDeviceGet");
    check(cuda_.cuDevicePrimaryCtxRetain(&context_, device_), "cuDevicePrimaryCtxRetain");
    check(cuda_.cuCtxPushCurrent(context_), "cuCtxPushCurrent");
    check(cuda_.cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
    CUVIDPARSERPARAMS params{};
    params.CodecType = cudaVideoCodec_H264;
    params.ulMaxNumDecodeSurfaces = kSurfaces;
    params.pUserData = this;
    params.pfnSequenceCallback = call<CUVIDEOFORMAT, &BareNvdec::begin_sequence>;
    params.pfnDecodePicture = call<CUVIDPICPARAMS, &BareNvdec::decode_picture>;
    params.pfnDisplayPicture = call<CUVIDPARSERDISPINFO, &BareNvdec::map_picture>;
    check(cuvid_.cuvidCreateVideoParser(&parser_, &params), "cuvidCreateVideoParser");
  }

  ~BareNvdec() override {
    if (parser_) cuvid_.cuvidDestroyVideoParser(parser_);
    if (session_) cuvid_.cuvidDestroyDecoder(session_);
    if (stream_) cuda_.cuStreamDestroy(stream_);
    if (!context_) return;
    cuda_.cuCtxPopCurrent(&context_);
    cuda_.cuDevicePrimaryCtxRelease(device_);
  }

  int decode(const std::string& frame) override {
    CUVIDSOURCEDATAPACKET packet{};
    packet.flags = CUVID_PKT_ENDOFPICTURE;
    packet.payload = reinterpret_cast<const unsigned char*>(frame.data());
    packet.payload_size = frame.size();
    const CUresult result = cuvid_.cuvidParseVideoData(parser_, &packet);
    if (failure_) std::rethrow_exception(failure_);
    check(result, "cuvidParseVideoData");
    return std::exchange(pictures_, 0);
  }

 private:
  /// More than the clips' reference frames need.
  static constexpr int kSurfaces = 8;

  /// The parser calls back from within `decode`. No exception may pass through the driver.
  template <class Event, int (BareNvdec::*handle)(Event&)>
  static int call(void* user, Event* event) {
    auto& self = *static_cast<BareNvdec*>(user);
    try {
      return event ? (self.*handle)(*event) : 1;
    } catch (const std::exception&) {
      self.failure_ = std::current_exception();
      return 0;
    }
  }

  int begin_sequence(CUVIDEOFORMAT& format) {
    if (session_) return kSurfaces;
    CUVIDDECODECREATEINFO info{};
    info.CodecType = format.codec;
    info.ChromaFormat = format.chroma_format;
    info.OutputFormat = cudaVideoSurfaceFormat_NV12;
    info.DeinterlaceMode = cudaVideoDeinterlaceMode_Weave;
    info.ulCreationFlags = cudaVideoCreate_PreferCUVID;
    info.ulWidth = info.ulTargetWidth = format.coded_width;
    info.ulHeight = info.ulTargetHeight = format.coded_height;
    info.ulNumDecodeSurfaces = kSurfaces;
    info.ulNumOutputSurfaces = 1;
    check(cuvid_.cuvidCreateDecoder(&session_, &info), "cuvidCreateDecoder");
    return kSurfaces;
  }

  int decode_picture(CUVIDPICPARAMS& picture) {
    check(cuvid_.cuvidDecodePicture(session_, &picture), "cuvidDecodePicture");
    return 1;
  }

  int map_picture(CUVIDPARSERDISPINFO& picture) {
    CUVIDPROCPARAMS params{};
    params.progressive_frame = 1;
    params.output_stream = stream_;
    CUdeviceptr memory = 0;
    unsigned pitch = 0;
    check(cuvid_.cuvidMapVideoFrame(session_, picture.picture_index, &memory, &pitch, &params),
          "cuvidMapVideoFrame");
    check(cuda_.cuStreamSynchronize(stream_), "cuStreamSynchronize");
    check(cuvid_.cuvidUnmapVideoFrame(session_, memory), "cuvidUnmapVideoFrame");
    ++pictures_;
    return 1;
  }

  const CudaFunctions& cuda_ = *driver().cuda;
  const CuvidFunctions& cuvid_ = *driver().cuvid;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  CUvideoparser parser_ = nullptr;
  CUvideodecoder session_ = nullptr;
  int pictures_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

std::unique_ptr<BareDecoder> make_bare_nvdec(int gpu) {
  auto decoder = std::make_unique<BareNvdec>();
  decoder->open(gpu);
  return decoder;
}

}  // namespace penstock::bench
