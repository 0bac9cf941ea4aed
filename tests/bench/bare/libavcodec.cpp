extern "C" {
#include <libavcodec/avcodec.h>
}

#include <cstring>
#include <stdexcept>

#include "tests/bench/bare/decoder.hpp"

namespace penstock::bench {
namespace {

/// For libav's functions that free an object and clear the pointer to it.
template <class T, void (*release)(T**)>
struct Release {
  void operator()(T* object) const { release(&object); }
};
template <class T, void (*release)(T**)>
using Owned = std::unique_ptr<T, Release<T, release>>;

class BareLibavcodec final : public BareDecoder {
 public:
  explicit BareLibavcodec(const char* codec)
      : codec_(avcodec_alloc_context3(avcodec_find_decoder_by_name(codec))) {
    if (!codec_ || !packet_ || !picture_ || avcodec_open2(codec_.get(), nullptr, nullptr) < 0)
      throw std::runtime_error(std::string("libavcodec cannot decode ") + codec);
  }

  int decode(const std::string& frame) override {
    // The decoder reads past a packet's end, so it needs one with libav's own padding.
    av_packet_unref(packet_.get());
    if (av_new_packet(packet_.get(), static_cast<int>(frame.size())) < 0) throw std::bad_alloc();
    std::memcpy(packet_->data, frame.data(), frame.size());
    if (avcodec_send_packet(codec_.get(), packet_.get()) < 0)
      throw std::runtime_error("libavcodec refused a frame of the clip");
    int pictures = 0;
    while (avcodec_receive_frame(codec_.get(), picture_.get()) == 0) ++pictures;
    return pictures;
  }

 private:
  Owned<AVCodecContext, avcodec_free_context> codec_;
  Owned<AVPacket, av_packet_free> packet_{av_packet_alloc()};
  Owned<AVFrame, av_frame_free> picture_{av_frame_alloc()};
};

}  // namespace

std::unique_ptr<BareDecoder> make_bare_libavcodec(const char* codec) {
  return std::make_unique<BareLibavcodec>(codec);
}

}  // namespace penstock::bench
