#pragma once

#include <functional>
#include <memory>
#include <string>

#include "plugins/media/decoders/decoder.hpp"

namespace penstock::media {

/// Past so many, the driver gives wrong pictures for streams that sit in one session.
inline constexpr std::uint32_t kMostSeatedPictures = 16;

/// How the surfaces of a session are divided among streams that it decodes picture by picture.
struct Seating {
  std::uint32_t seats = 1;
  std::uint32_t pictures = 0;  ///< For each seat. A stream that sits alone gets what it asks for.

  bool operator==(const Seating&) const = default;
};

/// One of the few decoders that the driver gives. It costs nothing until it decodes, and then lasts
/// from one stream to the next.
class Session {
 public:
  virtual ~Session() = default;

  /// The decoders of different seats may work on different threads at once, and must all have the
  /// same `seating`. None may outlive the session. Making or destroying one never waits.
  virtual std::unique_ptr<Decoder> make_decoder(Seating seating, std::uint32_t seat) = 0;
};

/// One kind of decoder on one GPU.
struct GpuDecoders {
  bool exist() const { return why_none.empty(); }

  /// Makes one that needs no session, and costs nothing until it decodes.
  std::function<std::unique_ptr<Decoder>()> make;
  std::function<std::unique_ptr<Session>()> make_session;
  std::string why_none;  ///< The cause and the remedy, if the GPU has none to give.
  /// For NVDEC: a first guess at the `Work` that all its engines do in a second.
  double work_per_s = 0;
  std::uint32_t threads = 1;  ///< For nvJPEG: how many it takes to keep it busy.
};

// Each loads its library and asks the GPU, which may take a moment. Neither throws.
GpuDecoders find_nvdec(int gpu);
GpuDecoders find_nvjpeg(int gpu);

}  // namespace penstock::media
