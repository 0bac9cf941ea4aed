// Decoding by nvJPEG: in the GPU's own JPEG engines where it has them and they take the picture,
// and else by its kernels. The library is loaded on first use, so the service runs without it.

#include <dlfcn.h>
#include <nvjpeg.h>

#include <array>

#include "kernels/gpu.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/media/decoders/batcher.hpp"
#include "plugins/media/decoders/gpu_decoders.hpp"
#include "plugins/media/pool/cores.hpp"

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
  PENSTOCK_NVJPEG(GetHardwareDecoderInfo);
  PENSTOCK_NVJPEG(GetImageInfo);
  PENSTOCK_NVJPEG(JpegStreamCreate);
  PENSTOCK_NVJPEG(JpegStreamDestroy);
  PENSTOCK_NVJPEG(JpegStreamParseHeader);
  PENSTOCK_NVJPEG(DecodeBatchedSupported);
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
    if (!in_hardware) return;
    unsigned cores_each = 0;
    GetHardwareDecoderInfo(in_hardware.get(), &engines, &cores_each);
    engines = std::max(engines * cores_each, 1U);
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

  /// By its header. The engines take no progressive picture, for one.
  bool engines_refuse(const unsigned char* bytes, std::size_t size) const {
    nvjpegJpegStream_t header = nullptr;
    if (JpegStreamCreate(in_hardware.get(), &header) != NVJPEG_STATUS_SUCCESS) return false;
    int verdict = 0;  // 0 says that they take it.
    if (JpegStreamParseHeader(in_hardware.get(), bytes, size, header) == NVJPEG_STATUS_SUCCESS) {
      DecodeBatchedSupported(in_hardware.get(), header, &verdict);
    }
    JpegStreamDestroy(header);
    return verdict != 0;
  }

  int gpu;
  Handle in_kernels;
  Handle in_hardware;  ///< Null on a GPU with no JPEG engines.
  unsigned engines = 0;
};

struct Request {
  const unsigned char* bytes = nullptr;
  std::size_t size = 0;
  bool is_grey = false;
  std::size_t pixels = 0;
  nvjpegImage_t image{};
  PictureMemory* memory = nullptr;
  bool is_decoded = false;
};

/// One GPU's two ways to decode, for any thread. A picture leans on no other, so the buffers belong
/// to a few lanes and not to a source.
class Backends {
 public:
  explicit Backends(int gpu) : library(gpu) {}

  /// The engines' threads sleep, and are enough to fill the lanes and the next batches.
  std::uint32_t threads() const {
    return std::max(kernel_lanes_, (kEngineLanes + 2) * library.engines);
  }

  /// The library deals a batch out among the engines from the first on, so pictures that came one
  /// by one would all queue for that one.
  bool decode_in_engines(Request& request) {
    for_engines_.run(request, [this](std::size_t index, std::span<Request* const> requests) {
      Lane& lane = of_engines_[index];
      if (decode_batch(lane, requests) || requests.size() == 1) return;
      // One picture spoils a whole batch.
      for (Request* const& each : requests) decode_batch(lane, {&each, 1});
    });
    return request.is_decoded;
  }

  bool decode_in_kernels(Request& request) {
    for_kernels_.run(request, [this](std::size_t index, std::span<Request* const> requests) {
      constexpr std::size_t kBytesPerPixel = 10;  // Three planes of coefficients, and the result.
      Lane& lane = of_kernels_[index];
      Request& own = *requests.front();
      make_ready(lane, library.in_kernels, kBytesPerPixel * own.pixels, *own.memory);
      own.is_decoded = library.Decode(library.in_kernels.get(), lane.state.get(), own.bytes,
                                      own.size, own.is_grey ? NVJPEG_OUTPUT_Y : NVJPEG_OUTPUT_YUV,
                                      &own.image, kernels::gpu::worker_stream()) == 0;
      kernels::gpu::finish_work();
    });
    return request.is_decoded;
  }

  const Library library;

 private:
  /// While one lane's batch is decoded, the others' are parsed and uploaded.
  static constexpr std::uint32_t kEngineLanes = 3;
  /// These do their Huffman decoding on the CPU.
  static constexpr std::uint32_t kMostKernelLanes = 8;

  struct Lane {
    Library::State state;
    std::size_t batch = 0;  ///< The size that the state is set up for.
    std::size_t bytes = 0;  ///< The most that it has needed.
    std::shared_ptr<void> reserved;
  };

  void make_ready(Lane& lane, const Library::Handle& handle, std::size_t bytes,
                  PictureMemory& memory) const {
    try {
      if (bytes > lane.bytes) lane.reserved = memory.reserve(bytes);
    } catch (const std::runtime_error& error) {
      throw DecoderRefusal(concat("nvJPEG gets ", error.what()));
    }
    lane.bytes = std::max(lane.bytes, bytes);
    if (!lane.state) lane.state = library.make_state(handle);
  }

  bool decode_batch(Lane& lane, std::span<Request* const> requests) const {
    constexpr std::size_t kBytesPerPixel = 4;  // Three planes, and the coded picture.
    std::vector<const unsigned char*> bytes;
    std::vector<std::size_t> sizes;
    std::vector<nvjpegImage_t> images;
    std::size_t pixels = 0;
    for (const Request* request : requests) {
      bytes.push_back(request->bytes);
      sizes.push_back(request->size);
      images.push_back(request->image);
      pixels += request->pixels;
    }
    make_ready(lane, library.in_hardware, kBytesPerPixel * pixels, *requests.front()->memory);
    nvjpegHandle_t handle = library.in_hardware.get();
    const bool is_decoded =
        (std::exchange(lane.batch, requests.size()) == requests.size() ||
         library.DecodeBatchedInitialize(handle, lane.state.get(), static_cast<int>(lane.batch), 1,
                                         NVJPEG_OUTPUT_YUV) == 0) &&
        library.DecodeBatched(handle, lane.state.get(), bytes.data(), sizes.data(), images.data(),
                              kernels::gpu::worker_stream()) == 0;
    kernels::gpu::finish_work();
    if (!is_decoded) lane = {};  // A failed batch leaves its state unusable.
    for (Request* request : requests) request->is_decoded = is_decoded;
    return is_decoded;
  }

  const std::uint32_t kernel_lanes_ = std::min(kMostKernelLanes, (usable_cores() + 1) / 2);
  std::vector<Lane> of_engines_{kEngineLanes};
  std::vector<Lane> of_kernels_{kernel_lanes_};
  Batcher<Request> for_engines_{library.engines, kEngineLanes};
  Batcher<Request> for_kernels_{1, kernel_lanes_};
};

class Nvjpeg final : public Decoder {
 public:
  explicit Nvjpeg(std::shared_ptr<Backends> backends) : backends_(std::move(backends)) {}

  std::string name(const Coding& /*coding*/) const override { return "nvjpeg"; }

  // Once it has decoded a picture of a stream, one that it cannot is taken for damaged.
  void decode(const CodedFrame& frame, PictureTaker& taker) override {
    kernels::gpu::enter(backends_->library.gpu);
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
    const Library& library = backends_->library;
    int components = 0;
    nvjpegChromaSubsampling_t subsampling{};
    std::array<int, NVJPEG_MAX_COMPONENT> widths{};
    std::array<int, NVJPEG_MAX_COMPONENT> heights{};
    if (library.GetImageInfo(library.in_kernels.get(), bytes, frame.bytes().size(), &components,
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
    // Trying would cost the whole batch, and its lane's state.
    if (suits_engines_ && proven_ != frame.coding) {
      suits_engines_ = !library.engines_refuse(bytes, frame.bytes().size());
    }
    if (!run({bytes, frame.bytes().size(), components == 1, plane_bytes, image, &memory})) {
      return std::nullopt;
    }
    kernels::to_nv12_cuda(args, kernels::gpu::worker_stream());
    kernels::gpu::finish_work();
    return picture;
  }

  bool run(Request request) {
    const bool tries_engines = suits_engines_ && !is_damaged_ && !request.is_grey;
    if (tries_engines && backends_->decode_in_engines(request)) return true;
    is_damaged_ = !backends_->decode_in_kernels(request);
    // The picture was sound, so the engines lack its kind.
    if (tries_engines && !is_damaged_) suits_engines_ = false;
    return !is_damaged_;
  }

  const std::shared_ptr<Backends> backends_;
  std::optional<Coding> proven_;
  bool suits_engines_ = backends_->library.engines > 0;
  bool is_damaged_ = false;  ///< The last picture was, so the next must not spoil others' batch.
};

}  // namespace

GpuDecoders find_nvjpeg(int gpu) {
  try {
    const auto backends = std::make_shared<Backends>(gpu);
    return {.make = [backends] { return std::make_unique<Nvjpeg>(backends); },
            .threads = backends->threads()};
  } catch (const std::runtime_error& error) {
    return {.why_none = concat("there is no nvJPEG: ", error.what())};
  }
}

}  // namespace penstock::media
