#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "plugins/media/decoders/nvdec_session.hpp"
#include "plugins/media/decoders/seat.hpp"

namespace penstock::media {

/// What the seats of one session have in common.
struct NvdecBench {
  std::mutex mutex;  ///< Held over each use of `session` and `held`.
  std::unique_ptr<NvdecSession> session;
  std::uint32_t held = 0;      ///< Of all the seats, as a mask.
  std::atomic<int> seated{0};  ///< Those that count on `session` as it is.
};

/// A parser's way to a session, which it may have to itself. One thread at a time uses it.
class NvdecSeat {
 public:
  NvdecSeat(NvdecBench& bench, Seating seating, std::uint32_t seat);
  NvdecSeat(const NvdecSeat&) = delete;
  NvdecSeat& operator=(const NvdecSeat&) = delete;
  ~NvdecSeat();

  bool is_alone() const { return !seat_; }
  /// Whether the session stays as it is for such a stream.
  bool fits(const CUVIDEOFORMAT& format);
  /// Has the session made if need be, and returns how many numbers the parser may give to pictures.
  /// Throws `DecoderRefusal`.
  int sit(const CUVIDEOFORMAT& format, Codec codec, PictureMemory& memory);
  /// The parser is gone, and its pictures with it.
  void end_run();

  /// -1 if the picture with that number of the parser's is not held.
  int surface_of(int number) const { return seat_ ? seat_->surface_of(number) : number; }
  /// Puts surfaces in the place of the parser's numbers. `unshown` is a mask of those that must
  /// stay. Throws `DecoderRefusal`.
  void place(CUVIDPICPARAMS& picture, Codec codec, std::uint32_t unshown);

  // As the session's.
  bool decode(CUVIDPICPARAMS& picture, Codec codec);
  Picture copy_out(int surface, const CUVIDEOFORMAT& format, PictureMemory& memory);
  std::optional<bool> is_damaged(int surface);

 private:
  NvdecBench& bench_;
  const Seating seating_;
  std::optional<Seat> seat_;
  bool is_seated_ = false;
};

}  // namespace penstock::media
