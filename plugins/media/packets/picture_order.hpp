#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "pipeline/api/source.hpp"
#include "plugins/media/packets/coded_frame.hpp"
#include "plugins/media/packets/rate_limit.hpp"

namespace penstock::media {

/// A decoder sets the item's memory and the format, less its orientation.
struct Picture {
  Item item;
  FrameFormat format;
  std::uint64_t number = 0;  ///< Of its packet.
  std::uint32_t series = 0;
  std::int64_t duration_ns = 0;
  std::int64_t due_ns = 0;
};

struct Loss {
  std::optional<DropReason> reason;  ///< Nothing for frames that never reached us.
  std::uint64_t frames = 1;
};

/// What goes to a source's ring.
using Outcome = std::variant<Picture, Loss>;

/// Follows the packets through a decoder, and puts their pictures and the losses among them in the
/// order of showing. Each wanted packet comes out once, as one or the other. Its owner locks it.
class PictureOrder {
 public:
  /// Both outlive it. It appends to `outcomes`. Unless it `thins`, wanted frames have passed the
  /// limit.
  PictureOrder(RateLimit& limit, std::deque<Outcome>& outcomes, bool thins)
      : limit_(limit), outcomes_(outcomes), thins_(thins) {}

  /// Before a decoder gets the frame.
  void expect(std::shared_ptr<const CodedFrame> frame, bool is_wanted);
  /// The decoder had to patch that frame.
  void note_damage(std::uint64_t number);
  /// The frame's picture is due. If this returns true, `take` follows.
  bool show(std::uint64_t number);
  void take(Picture picture);
  /// The decoder has had the frame that it expected last.
  void settle();

  /// The decoder has been drained, so what it has not given is lost.
  void end_run();
  /// The decoder has failed. Returns the wanted frames that it still had, for another. Those before
  /// `first_kept` are lost.
  std::vector<std::uint64_t> take_back(std::uint64_t first_kept);

  /// For frames that no decoder gets, the last of which is at `pts_ns`.
  void lose(std::int64_t pts_ns, std::int64_t duration_ns, Loss loss);
  /// Gives the losses that no picture before `pts_ns`, in the decoder or not, can precede.
  void release_losses(std::int64_t pts_ns);

  bool holds_pictures() const;
  bool has_losses() const { return !losses_.empty(); }

 private:
  struct Entry {
    std::shared_ptr<const CodedFrame> frame;
    bool is_wanted = false;
    bool is_damaged = false;
  };

  struct PendingLoss {
    Loss loss;
    std::int64_t duration_ns = 0;
  };

  std::int64_t pts_of(const CodedFrame& frame);
  void give_up_before(std::uint64_t number);
  void give_losses(std::int64_t until_pts_ns);

  RateLimit& limit_;
  std::deque<Outcome>& outcomes_;
  const bool thins_;
  std::map<std::uint64_t, Entry> entries_;           ///< In the decoder, by number.
  std::multimap<std::int64_t, PendingLoss> losses_;  ///< By `pts`.

  // Of the run.
  std::shared_ptr<const CodedFrame> last_fed_;
  std::uint64_t last_whole_keyframe_ = 0;
  /// Keyframes until the pictures are whole again. One that stands alone counts for all.
  int keyframes_to_whole_ = 0;
  bool leading_are_damaged_ = false;
  std::optional<std::int64_t> last_shown_pts_ns_;
  std::uint64_t last_shown_ = 0;

  bool reorders_ = false;
  bool trusts_stamps_ = true;
  std::optional<std::int64_t> first_pts_ns_;  ///< Of the first packet.
  /// For a stream whose first picture comes before its first packet's.
  std::int64_t shift_ns_ = 0;
  std::int64_t last_time_ns_ = 0;

  // From `show` to `take`.
  Entry showing_;
  std::int64_t showing_pts_ns_ = 0;
};

}  // namespace penstock::media
