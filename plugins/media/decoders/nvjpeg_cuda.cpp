// Decoding by nvJPEG: in the GPU's own JPEG engines where it has them and they take the picture,
// and else by its kernels. The library is loaded on first use, so the service runs without it.

#include <dlfcn.h>
#include <nvjpeg.h>

#include <array>

#include "kernels/gpu.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/media/decoders/gpu_decoders.hpp"

namespace penstock::media {
namespace {

void* load(const char* name) {
  const std::string file = concat("libnvjpeg.so.", NVJPEG_VER_MAJOR);
  void* library = dlopen(file.c_str(), RTLD_NOW);
  if (void* function = library ? dlsym(library, name) : nullptr) return function;
  throw std::runtime_error(concat(file, " cannot be loaded; install the CUDA Toolkit's nvJPEG, or ",
                                  "add its folder to LD_LIBRARY_PATH"));
}

#define PENSTOCK_NVJPEG(name)                                  \
  decltype(&::nvjpeg##name) name =                             \
      reinterpret_cast<decltype(&::nvjpeg##name)>(load("nvjpe" \
                                                       "g" #name))

/// The library, opened on one GPU. Any thread may use it, each with states of its own.
struct Library {
  // NOLINTBEGIN(readability-identifier-naming): they have the library's names.
  PENSTOCK_NVJPEG(CreateEx);
  PENSTOCK_NVJPEG(Destroy);
  PENSTOCK_NVJPEG(JpegStateCreate);
  PENSTOCK_NVJPEG(JpegStateDestroy);
  PENSTOCK_NVJPEG(GetImageInfo);
  PENSTOCK_NVJPEG(Decode);
  PENSTOCK_NVJPEG(DecodeBatchedInitialize);
  PENSTOCK_NVJPEG(DecodeBatched);
  // NOLINTEND(readability-identifier-naming)

  using Handle = std::shared_ptr<nvjpegHandle>;
  using State = std::shared_ptr<nvjpegJpegState>;

  explicit Library(int index) : gpu(index) {
    kernels::gpu::enter(gpu);
    in_kernels = open(NVJPEG_BACKEND_DEFAULT);
    if (!in_kernels) throw std::runtime_error(concat("it does not start on cuda:", gpu));
    in_hardware = open(NVJPEG_BACKEND_HARDWARE);
  }

  Handle open(nvjpegBackend_t backend) const {
    nvjpegHandle_t handle = nullptr;
    if (CreateEx(backend, nullptr, nullptr, 0, &handle) != NVJPEG_STATUS_SUCCESS) return nullptr;
    return {handle, Destroy};
  }

  State make_state(const Handle& handle) const {
    nvjpegJpegState_t state = nullptr;
    if (JpegStateCreate(handle.get(), &state) != NVJPEG_STATUS_SUCCESS) {
      throw DecoderRefusal("the GPU has no memory left for nvJPEG");
    }
    return {state, [handle, destroy = JpegStateDestroy](nvjpegJpegState_t own) { destroy(own); }};
  }

  int gpu;
  Handle in_kernels;
  Handle in_hardware;  ///< Null on a GPU with no JPEG engines.
};

/// A picture leans on no other, so the buffers belong to the thread and not to a source. A thread
/// serves one GPU.
struct Workspace {
  Library::State in_kernels;
  Library::State in_hardware;
  std::size_t pixels = 0;  ///< Of the largest picture so far.
  std::shared_ptr<void> reserved;
};

class Nvjpeg final : public Decoder {
 public:
  explicit Nvjpeg(std::shared_ptr<const Library> library) : library_(std::move(library)) {}

  std::string name(const Coding& /*coding*/) const override { return "nvjpeg"; }

  // Once it has decoded a picture of a stream, one that it cannot is taken for damaged.
  void decode(const CodedFrame& frame, PictureTaker& taker) override {
    kernels::gpu::enter(library_->gpu);
    if (std::optional<Picture> picture = decode_picture(frame, taker.memory())) {
      proven_ = frame.coding;
      set_colors(picture->format, frame.coding, 2, true);
      if (taker.show(frame.number)) taker.take(std::move(*picture));
    } else if (proven_ != frame.coding) {
      throw DecoderRefusal("nvJPEG does not take this JPEG");
    }
  }

  void drain(PictureTaker& /*taker*/) override {}
  void abandon() noexcept override {}

 private:
  std::optional<Picture> decode_picture(const CodedFrame& frame, PictureMemory& memory) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(frame.bytes().data());
    int components = 0;
    nvjpegChromaSubsampling_t subsampling{};
    std::array<int, NVJPEG_MAX_COMPONENT> widths{};
    std::array<int, NVJPEG_MAX_COMPONENT> heights{};
    if (library_->GetImageInfo(library_->in_kernels.get(), bytes, frame.bytes().size(), &components,
                               &subsampling, widths.data(), heights.data()) != 0 ||
        (components != 1 && components != 3) || subsampling < NVJPEG_CSS_444 ||
        subsampling > NVJPEG_CSS_GRAY || widths[0] <= 0 || heights[0] <= 0) {
      return std::nullopt;
    }
    check_size(widths[0], heights[0]);
    // For 4:4:4, 4:2:2, 4:2:0, 4:4:0, 4:1:1, 4:1:0 and grey, in the library's order.
    constexpr std::array kShiftsX{0, 1, 1, 0, 2, 2, 0};
    constexpr std::array kShiftsY{0, 0, 1, 1, 0, 1, 0};
    kernels::ToNv12Args args{.chroma_shift_x = kShiftsX.at(subsampling),
                             .chroma_shift_y = kShiftsY.at(subsampling),
                             .width = widths[0],
                             .height = heights[0]};

    const std::size_t pitch = std::size_t{256} * kernels::divide_up(args.width, 256);
    const std::size_t plane_bytes = pitch * 16 * kernels::divide_up(args.height, 16);
    const Ref<Slot> planes = memory.lend(components * plane_bytes, true);
    nvjpegImage_t image{};
    const std::array own{&args.luma, &args.u, &args.v};
    for (int plane = 0; plane < components; ++plane) {
      std::byte* start = planes->memory.data() + plane * plane_bytes;
      image.channel[plane] = reinterpret_cast<unsigned char*>(start);
      image.pitch[plane] = pitch;
      *own.at(plane) = {start, pitch};
    }
    Picture picture = lend_nv12(args, memory, true);
    const bool is_decoded =
        run(bytes, frame.bytes().size(), image, components, workspace_for(plane_bytes, memory));
    if (is_decoded) kernels::to_nv12_cuda(args, kernels::gpu::worker_stream());
    kernels::gpu::finish_work();
    return is_decoded ? std::optional(std::move(picture)) : std::nullopt;
  }

  Workspace& workspace_for(std::size_t pixels, PictureMemory& memory) const {
    constexpr std::size_t kBytesPerPixel = 10;  // Three planes of coefficients, and the result.
    thread_local Workspace workspace;
    if (pixels <= workspace.pixels) return workspace;
    try {
      workspace.reserved = memory.reserve(kBytesPerPixel * pixels);
    } catch (const std::runtime_error& error) {
      throw DecoderRefusal(concat("nvJPEG gets ", error.what()));
    }
    workspace.pixels = pixels;
    return workspace;
  }

  bool run(const unsigned char* bytes, std::size_t size, nvjpegImage_t& image, int components,
           Workspace& workspace) {
    const Library& library = *library_;
    CUstream_st* stream = kernels::gpu::worker_stream();
    if (library.in_hardware && components == 3 && tries_hardware_) {
      if (!workspace.in_hardware) {
        workspace.in_hardware = library.make_state(library.in_hardware);
        library.DecodeBatchedInitialize(library.in_hardware.get(), workspace.in_hardware.get(), 1,
                                        1, NVJPEG_OUTPUT_YUV);
      }
      if (library.DecodeBatched(library.in_hardware.get(), workspace.in_hardware.get(), &bytes,
                                &size, &image, stream) == NVJPEG_STATUS_SUCCESS) {
        return true;
      }
      workspace.in_hardware.reset();  // A failed batch leaves its state unusable.
    }
    if (!workspace.in_kernels) workspace.in_kernels = library.make_state(library.in_kernels);
    const bool is_decoded =
        library.Decode(library.in_kernels.get(), workspace.in_kernels.get(), bytes, size,
                       components == 3 ? NVJPEG_OUTPUT_YUV : NVJPEG_OUTPUT_Y, &image,
                       stream) == NVJPEG_STATUS_SUCCESS;
    if (is_decoded)
      tries_hardware_ = false;  // The picture was sound, so the engines lack its kind.
    return is_decoded;
  }

  const std::shared_ptr<const Library> library_;
  std::optional<Coding> proven_;
  bool tries_hardware_ = true;
};

}  // namespace

GpuDecoders find_nvjpeg(int gpu) {
  try {
    return {.make = [library = std::make_shared<const Library>(gpu)] {
      return std::make_unique<Nvjpeg>(library);
    }};
  } catch (const std::runtime_error& error) {
    return {.why_none = concat("there is no nvJPEG: ", error.what())};
  }
}

}  // namespace penstock::media
