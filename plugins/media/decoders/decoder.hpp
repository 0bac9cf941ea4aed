#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/decode/to_nv12.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/media/packets/picture_order.hpp"

namespace penstock::media {

/// Where a decoder's pictures go. It is called on the decoder's thread.
class PictureTaker {
 public:
  virtual ~PictureTaker() = default;

  virtual PictureMemory& memory() = 0;
  /// That frame's picture had to be patched. It is told before any that leans on it is taken.
  virtual void note_damage(std::uint64_t number) = 0;
  /// For each picture, in the order of showing. If it returns true, `take` follows.
  virtual bool show(std::uint64_t number) = 0;
  virtual void take(Picture picture) = 0;
};

/// A GPU's decoder cannot go on with this stream, though another decoder might.
class DecoderRefusal : public std::runtime_error {
 public:
  enum class Of : std::uint8_t {
    stream,
    room,  ///< It lacks memory or sessions, and the stream is not at fault.
    seat,  ///< The stream needs a session to itself.
  };

  explicit DecoderRefusal(const std::string& cause, Of what = Of::stream)
      : std::runtime_error(cause), of(what) {}

  Of of;
};

/// Decodes one run of packets after another, each from a keyframe, and of any stream. One thread at
/// a time uses it. Every picture is copied out into a slot, so none outlives it.
class Decoder {
 public:
  virtual ~Decoder() = default;

  /// For the `decoder` label of a source.
  virtual std::string name(const Coding& coding) const = 0;

  /// A packet that cannot be decoded just gives no picture. Throws `DecoderRefusal`, or what the
  /// taker's memory throws.
  virtual void decode(const CodedFrame& frame, PictureTaker& taker) = 0;
  /// Ends the run, and gives the pictures that it still holds.
  virtual void drain(PictureTaker& taker) = 0;
  /// Ends the run, if there is one, and gives nothing.
  virtual void abandon() noexcept = 0;
};

/// A picture with a slot for the result of `args`, whose `to` is set.
Picture lend_nv12(kernels::ToNv12Args& args, PictureMemory& memory, bool on_device);

/// From what the stream says, by H.273's number, and else the container.
void set_colors(FrameFormat& format, const Coding& coding, int coefficients, bool full_range);

std::unique_ptr<Decoder> make_software_decoder();
/// It tells of damage, and gives no picture. That takes about half the time.
std::unique_ptr<Decoder> make_damage_finder();
/// Which of the common codecs this build of libavcodec has.
std::vector<Finding> diagnose_software();

}  // namespace penstock::media
