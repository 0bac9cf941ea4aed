#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>

#include "plugins/media/packets/selector.hpp"

namespace penstock::media {

/// Whether a frame that has waited so long is given up, with the rest of its group. It waits longer
/// while no later keyframe has come, since the source is then blind until one does.
bool is_too_late(std::int64_t waited_ns, bool has_later_keyframe);

/// One stream's packets from a keyframe on, and the choice of which a decoder gets next.
///
/// A *run* is the packets that one decoder gets, from a keyframe until it is drained. A packet is
/// decoded only when its own picture or a later one of its group is wanted. Packets stay after they
/// have been decoded, so another decoder can begin again at their keyframe. Its owner locks it.
class PacketBuffer {
 public:
  using Frame = std::shared_ptr<const CodedFrame>;

  /// Past this the oldest packets go. A stream that may lose none waits at half of it.
  static constexpr std::size_t kMaxBytes = std::size_t{64} << 20;

  struct Terms {
    bool holds_pictures = false;  ///< The decoder needs more packets to give wanted pictures.
    bool must_leave = false;      ///< The run ends at the next clean keyframe.
    bool awaits_groups = false;   ///< A run begins only once its group is whole.
    bool ends_when_idle = false;  ///< The run does not wait for packets.
  };

  enum class Step : std::uint8_t { wait, decode, end_run };

  struct Taken {
    Frame frame;
    bool is_wanted = false;
  };

  /// `on_shed` gets each wanted frame that is given up.
  explicit PacketBuffer(std::function<void(const CodedFrame&)> on_shed)
      : on_shed_(std::move(on_shed)) {}

  /// Frames are numbered without a hole.
  void add(Frame frame, Claim claim);
  /// After `add`, where a later frame of the group may be wanted: has a long group decoded
  /// meanwhile, before its packets have to go.
  void keep_up();
  /// No more will come.
  void finish() { is_finished_ = true; }

  /// What comes next. Asking twice changes nothing.
  Step plan(const Terms& terms);
  /// After `plan` has said `decode`.
  Taken take();
  /// The decoder has been drained, or has failed with these pictures still in it.
  void end_run(std::span<const std::uint64_t> owed = {});

  /// Gives up what is too late. If `is_patient`, a frame is due only a group's length after it
  /// came.
  void shed_late(std::int64_t now_ns, bool is_patient);
  /// Gives up the tail of the group, if that is all that it still wants.
  void shed_extras();
  void shed_all();

  bool is_in_run() const { return is_in_run_; }
  std::uint64_t first_kept() const { return first_; }
  std::size_t wanted() const { return wanted_.size(); }
  /// Null if none is.
  const CodedFrame* first_wanted() const;
  /// Whether the first wanted frame is an extra.
  bool is_at_extras() const { return !wanted_.empty() && wanted_.begin()->second == Claim::extra; }
  /// Whether, beyond that, no keyframe waits behind it.
  bool wants_only_extras() const;
  /// Of the packets that no decoder has had, if any of them is needed.
  std::size_t waiting_bytes() const;

 private:
  struct Entry {
    Frame frame;
    std::uint64_t bytes_before = 0;  ///< In all the stream.
  };

  const CodedFrame& at(std::uint64_t number) const { return *entries_[number - first_].frame; }
  std::uint64_t end() const { return first_ + entries_.size(); }
  std::size_t bytes_from(std::uint64_t number) const;
  /// `end()` if there is none.
  std::uint64_t keyframe_after(std::uint64_t number) const;
  /// The first frame after this keyframe that is not leading; nothing while that is unknown.
  std::optional<std::uint64_t> after_leading(std::uint64_t keyframe) const;
  /// Whether a picture is wanted that needs the frames from `number` to the end of their group.
  bool is_needed(std::uint64_t number) const;

  bool can_be_skipped(const CodedFrame& frame) const;

  Step plan_start(const Terms& terms);
  std::optional<Step> plan_handover(const Terms& terms);
  void shed(std::uint64_t from, std::uint64_t to);
  void shed_tail(std::uint64_t from);
  void forget_before(std::uint64_t number);
  void keep_within_bounds();

  std::function<void(const CodedFrame&)> on_shed_;
  std::deque<Entry> entries_;
  std::uint64_t first_ = 0;  ///< The number of the first entry.
  std::uint64_t total_bytes_ = 0;
  std::set<std::uint64_t> keyframes_;
  std::map<std::uint64_t, Claim> wanted_;  ///< Those that no decoder has had.
  /// Frames before this one are decoded whether wanted or not.
  std::uint64_t needed_until_ = 0;
  bool sheds_group_ = false;    ///< What comes before the next keyframe is given up.
  bool sheds_leading_ = false;  ///< So are the frames that lead the latest keyframe.
  bool has_unstamped_ = false;
  bool is_finished_ = false;

  bool is_in_run_ = false;
  std::uint64_t cursor_ = 0;        ///< The next frame of the run.
  std::uint64_t run_keyframe_ = 0;  ///< The last that the run has had.
  Coding run_coding_;
  /// An open keyframe that the run goes past, only to give the frames that lead it.
  std::optional<std::uint64_t> handover_;
};

}  // namespace penstock::media
