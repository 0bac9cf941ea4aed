#include "tests/bench/bare/nvjpeg.hpp"

#include <cuda_runtime.h>
#include <dlfcn.h>
#include <nvjpeg.h>

#include <utility>

#include "pipeline/api/log.hpp"

namespace penstock::bench {
namespace {

void check(nvjpegStatus_t status, const char* call) {
  if (status != NVJPEG_STATUS_SUCCESS)
    throw std::runtime_error(
        concat("bare nvJPEG: ", call, " gave status ", static_cast<int>(status)));
}

void check(cudaError_t error, const char* call) {
  if (error != cudaSuccess)
    throw std::runtime_error(concat("bare nvJPEG: ", call, ": ", cudaGetErrorString(error)));
}

/// The library is loaded on first use, so that the other benchmarks run without it. It stays loaded
/// until the process ends.
void* find_symbol(const char* name) {
  static const std::string kFile = concat("libnvjpeg.so.", NVJPEG_VER_MAJOR);
  static void* const kLibrary = dlopen(kFile.c_str(), RTLD_NOW);
  if (void* symbol = kLibrary ? dlsym(kLibrary, name) : nullptr) return symbol;
  throw std::runtime_error(concat("bare nvJPEG: cannot load ", name, " from ", kFile));
}

#define PENSTOCK_FIND(name) reinterpret_cast<decltype(&(name))>(find_symbol(#name))

constexpr std::size_t round_up(std::size_t number, std::size_t step) {
  return (number + step - 1) / step * step;
}

class BatchDecoder final : public BareDecoder {
 public:
  BatchDecoder(nvjpegHandle_t handle, int width, int height, std::size_t batch)
      : handle_(handle), images_(batch) {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    stream_.reset(stream, cudaStreamDestroy);
    allocate_planes(width, height);
    nvjpegJpegState_t state = nullptr;
    check(PENSTOCK_FIND(nvjpegJpegStateCreate)(handle, &state), "nvjpegJpegStateCreate");
    state_.reset(state, PENSTOCK_FIND(nvjpegJpegStateDestroy));
    check(PENSTOCK_FIND(nvjpegDecodeBatchedInitialize)(handle, state, static_cast<int>(batch), 1,
                                                       NVJPEG_OUTPUT_YUV),
          "nvjpegDecodeBatchedInitialize");
  }

  /// A batch that failed may still have work on the stream, which uses the state and the planes.
  ~BatchDecoder() override { cudaStreamSynchronize(stream_.get()); }

  int decode(const std::string& frame) override {
    files_.push_back(reinterpret_cast<const unsigned char*>(frame.data()));
    lengths_.push_back(frame.size());
    if (files_.size() < images_.size()) return 0;
    check(decode_batch_(handle_, state_.get(), files_.data(), lengths_.data(), images_.data(),
                        stream_.get()),
          "nvjpegDecodeBatched");
    check(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize");
    if (std::exchange(is_first_, false)) check_last_picture();
    files_.clear();
    lengths_.clear();
    return static_cast<int>(images_.size());
  }

 private:
  /// Each plane has room for whole blocks of a full-size picture, and begins as zeros.
  void allocate_planes(int width, int height) {
    const std::size_t pitch = round_up(width, 256);
    const std::size_t plane_bytes = pitch * round_up(height, 16);
    const std::size_t bytes = 3 * plane_bytes * images_.size();
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "cudaMalloc");
    planes_.reset(memory, cudaFree);
    check(cudaMemsetAsync(memory, 0, bytes, stream_.get()), "cudaMemsetAsync");
    check(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize");
    auto* next = static_cast<unsigned char*>(memory);
    for (nvjpegImage_t& image : images_) {
      for (int plane = 0; plane < 3; ++plane, next += plane_bytes) {
        image.channel[plane] = next;
        image.pitch[plane] = pitch;
      }
    }
    last_luma_ = images_.back().channel[0] + pitch * (height - 1) + width - 1;
  }

  /// The scene has no black, so a zero means that the batch was not decoded to its end.
  void check_last_picture() const {
    unsigned char luma = 0;
    check(cudaMemcpyAsync(&luma, last_luma_, 1, cudaMemcpyDeviceToHost, stream_.get()),
          "cudaMemcpyAsync");
    check(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize");
    if (luma == 0) throw std::runtime_error("bare nvJPEG left the last picture of a batch empty");
  }

  decltype(&nvjpegDecodeBatched) decode_batch_ = PENSTOCK_FIND(nvjpegDecodeBatched);
  nvjpegHandle_t handle_;
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<void> planes_;
  std::shared_ptr<nvjpegJpegState> state_;
  std::vector<nvjpegImage_t> images_;
  const unsigned char* last_luma_ = nullptr;
  bool is_first_ = true;

  // The batch so far.
  std::vector<const unsigned char*> files_;
  std::vector<std::size_t> lengths_;
};

}  // namespace

BareNvjpeg::BareNvjpeg(int gpu) : gpu_(gpu) {
  check(cudaSetDevice(gpu), "cudaSetDevice");
  const auto create = PENSTOCK_FIND(nvjpegCreateEx);
  const auto destroy = PENSTOCK_FIND(nvjpegDestroy);
  nvjpegHandle_t handle = nullptr;
  nvjpegStatus_t status =
      create(NVJPEG_BACKEND_HARDWARE, nullptr, nullptr, NVJPEG_FLAGS_DEFAULT, &handle);
  // Only this status means that there are no engines. To go on by kernels after any other would
  // give too low a ceiling.
  const bool has_engines = status != NVJPEG_STATUS_ARCH_MISMATCH;
  if (!has_engines)
    status = create(NVJPEG_BACKEND_GPU_HYBRID, nullptr, nullptr, NVJPEG_FLAGS_DEFAULT, &handle);
  check(status, "nvjpegCreateEx");
  handle_.reset(handle, destroy);
  if (!has_engines) return;
  unsigned engines = 0;
  unsigned cores_each = 0;
  check(PENSTOCK_FIND(nvjpegGetHardwareDecoderInfo)(handle, &engines, &cores_each),
        "nvjpegGetHardwareDecoderInfo");
  engines_ = std::max(engines * cores_each, 1U);
}

std::unique_ptr<BareDecoder> BareNvjpeg::make_decoder(int width, int height,
                                                      std::size_t batch) const {
  check(cudaSetDevice(gpu_), "cudaSetDevice");
  return std::make_unique<BatchDecoder>(handle_.get(), width, height, batch);
}

}  // namespace penstock::bench
