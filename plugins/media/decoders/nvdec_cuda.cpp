// Decoding by NVDEC. The driver's parser reads the stream and calls back, on the calling thread, to
// have a session made, a picture decoded or a picture shown.

#include "plugins/media/decoders/nvdec_seat.hpp"

#define FFNV_LOG_FUNC(...)
#define FFNV_DEBUG_LOG_FUNC(...)
#include <ffnvcodec/dynlink_loader.h>

#include <algorithm>
#include <array>
#include <exception>
#include <map>
#include <thread>

#include "kernels/gpu.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/media/decoders/seat_trial.hpp"

namespace penstock::media {
namespace {

/// The parser says nothing of a stream that it cannot read, so it gets only so many packets.
constexpr int kMaxUnreadPackets = 4;
/// What one of an H100's engines does.
constexpr double kEngineWorkPerS = 1.8e9;

cudaVideoCodec codec_of(Codec codec) {
  constexpr std::array kCodecs{cudaVideoCodec_H264, cudaVideoCodec_HEVC, cudaVideoCodec_VP8,
                               cudaVideoCodec_VP9,  cudaVideoCodec_AV1,  cudaVideoCodec_MPEG1,
                               cudaVideoCodec_MPEG2};
  return kCodecs.at(static_cast<std::size_t>(codec));
}

/// Throws `DecoderRefusal` unless such streams may sit in one session.
using SeatCheck = std::function<void(const Coding&, PictureMemory&)>;

class Nvdec final : public Decoder {
 public:
  Nvdec(int gpu, const SeatCheck& check, NvdecBench& bench, Seating seating, std::uint32_t seat)
      : gpu_(gpu), check_(check), seat_(bench, seating, seat) {}
  Nvdec(const Nvdec&) = delete;
  Nvdec& operator=(const Nvdec&) = delete;
  ~Nvdec() override { abandon(); }

  std::string name(const Coding& coding) const override {
    return concat("nvdec_", name_of(coding));
  }

  void decode(const CodedFrame& frame, PictureTaker& taker) override {
    kernels::gpu::enter(gpu_);
    if (!parser_) begin_run(frame, taker);
    if (damage_finder_) damage_finder_->decode(frame, taker);
    frame_ = &frame;
    parse(frame.bytes(), CUVID_PKT_ENDOFPICTURE, taker);
    if (!format_ && ++unread_packets_ == kMaxUnreadPackets) refuse_unread();
    // Unless a stream says how far it reorders, the parser holds as many pictures as it might.
    if (frame.is_in_order && !awaits_field_) {
      while (!unshown_.empty()) show(unshown_.begin()->second, unshown_.begin()->first);
    }
  }

  void drain(PictureTaker& taker) override {
    if (!parser_) return;
    kernels::gpu::enter(gpu_);
    frame_ = nullptr;
    parse({}, CUVID_PKT_ENDOFSTREAM, taker);
    if (!format_) refuse_unread();
    abandon();
  }

  void abandon() noexcept override {
    if (parser_) cuvid().cuvidDestroyVideoParser(std::exchange(parser_, nullptr));
    damage_finder_.reset();
    seat_.end_run();
    format_.reset();
    unshown_.clear();
    unchecked_.clear();
    unread_packets_ = 0;
    awaits_field_ = false;
  }

 private:
  /// No exception may pass through the driver, so `parse` throws it afterwards.
  template <auto Method, class Argument>
  static int call_back(void* decoder, Argument* argument) {
    Nvdec& self = *static_cast<Nvdec*>(decoder);
    try {
      if (!self.failure_) return (self.*Method)(*argument);
    } catch (...) {
      self.failure_ = std::current_exception();
    }
    return 0;
  }

  void begin_run(const CodedFrame& frame, PictureTaker& taker) {
    const Coding& coding = frame.coding;
    coding_ = coding;
    // Its pictures of MPEG-4 Part 2 with B-frames are far from libavcodec's.
    if (coding.codec == Codec::mpeg4) refuse_unread();
    // H.265 lets a decoder wait for a real keyframe, and with intra refresh none may come.
    if (coding.codec == Codec::h265 && frame.access == Access::gradual) refuse_unread();
    if (!seat_.is_alone()) check_(coding, taker.memory());
    // It patches their pictures without a word.
    if (coding.codec == Codec::mpeg1 || coding.codec == Codec::mpeg2) {
      damage_finder_ = make_damage_finder();
    }
    CUVIDPARSERPARAMS params{};
    params.CodecType = codec_of(coding.codec);
    params.ulMaxNumDecodeSurfaces = 1;  // Until the stream says.
    params.ulErrorThreshold = 100;      // A damaged picture is decoded, and marked.
    params.pUserData = this;
    params.pfnSequenceCallback = call_back<&Nvdec::on_sequence>;
    params.pfnDecodePicture = call_back<&Nvdec::on_picture>;
    params.pfnDisplayPicture = call_back<&Nvdec::on_display>;
    if (cuvid().cuvidCreateVideoParser(&parser_, &params) == CUDA_SUCCESS) return;
    parser_ = nullptr;
    refuse_unread();
  }

  [[noreturn]] void refuse_unread() const {
    throw DecoderRefusal(concat("NVDEC does not take this ", name_of(coding_.codec)));
  }

  void parse(std::string_view bytes, unsigned flags, PictureTaker& taker) {
    CUVIDSOURCEDATAPACKET packet{};
    packet.flags = flags;
    packet.payload = reinterpret_cast<const unsigned char*>(bytes.data());
    packet.payload_size = bytes.size();
    taker_ = &taker;
    const CUresult status = cuvid().cuvidParseVideoData(parser_, &packet);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    if (status != CUDA_SUCCESS && frame_) taker.note_damage(frame_->number);
  }

  /// Returns the number of surfaces.
  int on_sequence(const CUVIDEOFORMAT& format) {
    check_size(format.display_area.right - format.display_area.left,
               format.display_area.bottom - format.display_area.top);
    if (!seat_.fits(format)) {
      // VP9 and AV1 may do so, and the frames that it leans on would go with the session.
      if (format_ && frame_ && !frame_->is_keyframe()) {
        throw DecoderRefusal("NVDEC does not take a change of size between keyframes");
      }
      while (!unshown_.empty()) show(unshown_.begin()->second, unshown_.begin()->first);
      unchecked_.clear();
    }
    const int surfaces = seat_.sit(format, coding_.codec, taker_->memory());
    format_ = format;
    return surfaces;
  }

  int on_picture(const CUVIDPICPARAMS& given) {
    if (!format_) return 0;
    if (frame_) last_number_ = frame_->number;
    awaits_field_ = given.field_pic_flag != 0 && given.second_field == 0;
    const bool is_new = given.field_pic_flag == 0 || awaits_field_;
    if (is_new) {
      check_for_damage(last_number_);
      const int replaced = seat_.surface_of(given.CurrPicIdx);
      std::erase_if(unshown_, [&](const auto& each) { return each.second == replaced; });
    }
    std::uint32_t unshown = 0;
    for (const auto& [number, surface] : unshown_) unshown |= 1U << surface % 32;
    CUVIDPICPARAMS picture = given;
    seat_.place(picture, coding_.codec, unshown);
    if (is_new) {
      if (!seat_.is_alone()) await_status(picture.CurrPicIdx);
      // Of several frames in one packet, as VP9 has, the last is the one that is shown.
      if (!frame_ || frame_->is_shown) unshown_[last_number_] = picture.CurrPicIdx;
      unchecked_[picture.CurrPicIdx] = last_number_;
    }
    if (!seat_.decode(picture, coding_.codec)) taker_->note_damage(last_number_);
    return 1;
  }

  // The parser sorts the timestamps that it is given, so the surface is what names a packet.
  int on_display(const CUVIDPARSERDISPINFO& display) {
    const auto own = std::ranges::find(unshown_, seat_.surface_of(display.picture_index),
                                       &decltype(unshown_)::value_type::second);
    const bool may_show_again = coding_.codec == Codec::vp9 || coding_.codec == Codec::av1;
    if (own != unshown_.end()) {
      show(own->second, own->first);
    } else if (may_show_again && frame_ && format_) {
      show(display.picture_index, frame_->number);
    }
    return 1;
  }

  void show(int surface, std::uint64_t number) {
    unshown_.erase(number);
    if (!taker_->show(number)) return;
    Picture picture = seat_.copy_out(surface, *format_, taker_->memory());
    check_for_damage(number + 1);
    // For VP8 and VP9 the parser does not give H.273's numbers, and `coding_` has their colours.
    const bool tells_colors = coding_.codec != Codec::vp8 && coding_.codec != Codec::vp9;
    const auto& signal = format_->video_signal_description;
    set_colors(picture.format, coding_, tells_colors ? signal.matrix_coefficients : 2,
               tells_colors && signal.video_full_range_flag != 0);
    taker_->take(std::move(picture));
  }

  /// A seat has few surfaces, so one may come round again before its last picture is done.
  void await_status(int surface) {
    constexpr int kMostPolls = 200;
    for (int polls = 0; unchecked_.contains(surface) && polls < kMostPolls; ++polls) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      check_for_damage(last_number_ + 1);
    }
  }

  /// Asks after the pictures before this one, which may be shown after it or never.
  void check_for_damage(std::uint64_t before) {
    std::erase_if(unchecked_, [&](const auto& each) {
      const auto is_damaged = each.second < before ? seat_.is_damaged(each.first) : std::nullopt;
      if (is_damaged == true) taker_->note_damage(each.second);
      return is_damaged.has_value();
    });
  }

  const int gpu_;
  const SeatCheck& check_;
  NvdecSeat seat_;

  // Of the run.
  CUvideoparser parser_ = nullptr;
  std::unique_ptr<Decoder> damage_finder_;
  Coding coding_;
  std::optional<CUVIDEOFORMAT> format_;
  std::map<std::uint64_t, int> unshown_;    ///< Surfaces, by the number of their packet.
  std::map<int, std::uint64_t> unchecked_;  ///< The other way round.
  std::uint64_t last_number_ = 0;
  int unread_packets_ = 0;
  bool awaits_field_ = false;

  // Of the call.
  const CodedFrame* frame_ = nullptr;
  PictureTaker* taker_ = nullptr;
  std::exception_ptr failure_;
};

class GpuSession final : public Session {
 public:
  GpuSession(int gpu, SeatCheck check) : gpu_(gpu), check_(std::move(check)) {}
  GpuSession(const GpuSession&) = delete;
  GpuSession& operator=(const GpuSession&) = delete;
  ~GpuSession() override {
    try {
      kernels::gpu::enter(gpu_);
    } catch (const std::runtime_error&) {
      static_cast<void>(bench_.session.release());  // The context is gone, and the session with it.
    }
  }

  std::unique_ptr<Decoder> make_decoder(Seating seating, std::uint32_t seat) override {
    return std::make_unique<Nvdec>(gpu_, check_, bench_, seating, seat);
  }

 private:
  const int gpu_;
  const SeatCheck check_;
  NvdecBench bench_;
};

/// It tries each codec and size once, when the first stream needs that. Any thread may call it.
SeatCheck check_by_trial(int gpu) {
  struct Verdicts {
    std::mutex mutex;
    std::map<std::pair<Codec, TrialSize>, bool> by_kind;
  };
  return
      [gpu, verdicts = std::make_shared<Verdicts>()](const Coding& coding, PictureMemory& memory) {
        const Codec codec = coding.codec;
        const std::uint64_t pixels = TrialSize{coding.width, coding.height}.pixels();
        const auto* size = std::ranges::lower_bound(kTrialSizes, pixels, {}, &TrialSize::pixels);
        if (pixels == 0 || size == kTrialSizes.end()) {
          throw DecoderRefusal("its size has no seats", DecoderRefusal::Of::seat);
        }
        const std::scoped_lock lock(verdicts->mutex);
        const auto [verdict, is_new] = verdicts->by_kind.try_emplace({codec, *size}, false);
        if (is_new && (codec == Codec::h264 || codec == Codec::h265)) {
          try {
            GpuSession session(gpu, [](const Coding&, PictureMemory&) {});
            verdict->second = keeps_seats_apart(session, codec, *size, memory);
          } catch (const std::runtime_error& error) {
            const auto* refusal = dynamic_cast<const DecoderRefusal*>(&error);
            if (!refusal || refusal->of == DecoderRefusal::Of::room) {
              // A refusal of room would cost the stream its session, which is far smaller.
              verdicts->by_kind.erase(verdict);
              throw DecoderRefusal(concat("seats cannot be tried: ", error.what()),
                                   DecoderRefusal::Of::seat);
            }
          }
          if (!verdict->second) {
            log(LogLevel::warn, "the driver of cuda:", gpu, " mixes up ", name_of(codec),
                " streams of ", size->width, "×", size->height,
                " that sit in one NVDEC session, so each gets its own and fewer fit");
          }
        }
        if (!verdict->second) throw DecoderRefusal("it has no seats", DecoderRefusal::Of::seat);
      };
}

}  // namespace

GpuDecoders find_nvdec(int gpu) {
  CUVIDDECODECAPS caps{};
  caps.eCodecType = cudaVideoCodec_H264;
  caps.eChromaFormat = cudaVideoChromaFormat_420;
  int status = 0;
  try {
    const CuvidFunctions& functions = cuvid();
    kernels::gpu::enter(gpu);
    status = functions.cuvidGetDecoderCaps(&caps);
  } catch (const std::runtime_error& error) {
    return {.why_none = concat("there is no NVDEC: ", error.what())};
  }
  if (status != CUDA_SUCCESS) {
    return {.why_none = concat(
                "the driver's NVDEC does not find cuda:", gpu, " (CUDA error ", status,
                "). A container that has only some of its host's GPUs can lack it even with the "
                "video capability: give it all of them and choose with CUDA_VISIBLE_DEVICES, or "
                "update the driver")};
  }
  if (!caps.bIsSupported) return {.why_none = concat("cuda:", gpu, " has no NVDEC")};
  return {.make_session = [gpu, check = check_by_trial(
                                    gpu)] { return std::make_unique<GpuSession>(gpu, check); },
          .work_per_s = std::max<int>(caps.nNumNVDECs, 1) * kEngineWorkPerS};
}

}  // namespace penstock::media
