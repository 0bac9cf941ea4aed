#include "plugins/media/packets/packet_buffer.hpp"

#include <algorithm>

namespace penstock::media {
namespace {

/// What an entry takes beside its bytes, so that tiny packets are bounded too.
constexpr std::size_t kEntryBytes = 512;
constexpr std::int64_t kExtraPatienceNs = kNsPerSecond / 5;

}  // namespace

bool is_too_late(std::int64_t waited_ns, bool has_later_keyframe) {
  return waited_ns > (has_later_keyframe ? 1 : 5) * kNsPerSecond;
}

void PacketBuffer::add(Frame frame, Claim claim) {
  const std::uint64_t number = frame->number;
  has_unstamped_ = has_unstamped_ || (frame->is_shown && !frame->is_stamped);
  if (frame->is_keyframe()) {
    keyframes_.insert(number);
    sheds_leading_ = std::exchange(sheds_group_, false);
    // What follows may lean on what went before, so a run must not skip to here.
    if (!frame->is_clean() && !sheds_leading_ && is_in_run_) needed_until_ = number;
  }
  const bool is_shed = sheds_group_ || (sheds_leading_ && frame->is_leading);
  if (claim == Claim::given_up || (claim != Claim::none && is_shed)) {
    on_shed_(*frame);
  } else if (claim != Claim::none) {
    wanted_.emplace(number, claim);
  }
  if (entries_.empty()) first_ = number;
  const std::size_t bytes = frame->packet->bytes.size() + kEntryBytes;
  entries_.push_back({std::move(frame), std::exchange(total_bytes_, total_bytes_ + bytes)});
  keep_within_bounds();
}

/// A frame that tells of a loss before it must be seen. So must all, where some have no stamp,
/// since their times are then counted in pictures.
bool PacketBuffer::can_be_skipped(const CodedFrame& frame) const {
  const bool is_counted = has_unstamped_ && frame.may_reorder;
  return frame.is_disposable && (frame.is_keyframe() || !(frame.follows_loss || is_counted));
}

void PacketBuffer::keep_up() {
  if (keyframes_.empty() || sheds_group_ || !wanted_.empty()) return;
  if (bytes_from(is_in_run_ ? cursor_ : *keyframes_.rbegin()) > kMaxBytes / 4)
    needed_until_ = end();
}

void PacketBuffer::keep_within_bounds() {
  if (bytes_from(first_) > kMaxBytes && is_in_run_) {
    forget_before(bytes_from(run_keyframe_) <= kMaxBytes ? run_keyframe_ : cursor_);
  }
  while (bytes_from(first_) > kMaxBytes && entries_.size() > 1) {
    const std::uint64_t keyframe = keyframe_after(first_);
    shed_tail(first_);
    forget_before(keyframe);
  }
}

PacketBuffer::Step PacketBuffer::plan(const Terms& terms) {
  if (!is_in_run_) return plan_start(terms);
  if (cursor_ < first_) return Step::end_run;
  for (; cursor_ < end() && can_be_skipped(at(cursor_)) && !wanted_.contains(cursor_); ++cursor_) {
    if (at(cursor_).is_keyframe()) forget_before(cursor_);
  }
  const Step idle = is_finished_ || terms.ends_when_idle ? Step::end_run : Step::wait;
  if (cursor_ == end()) return handover_ ? Step::end_run : idle;
  if (const auto step = plan_handover(terms)) return *step;
  if (is_needed(cursor_)) return Step::decode;
  const std::uint64_t keyframe = keyframe_after(cursor_);
  if (keyframe < end()) return after_leading(keyframe) ? Step::end_run : idle;
  if (idle == Step::end_run || !terms.holds_pictures) return idle;
  // Draining costs nothing where the rest of the group has been given up.
  return sheds_group_ ? Step::end_run : Step::decode;
}

PacketBuffer::Step PacketBuffer::plan_start(const Terms& terms) {
  while (!entries_.empty()) {
    const std::uint64_t keyframe = keyframe_after(first_);
    if (!at(first_).is_keyframe()) {
      shed_tail(first_);
      forget_before(keyframe);
      continue;
    }
    // With nothing before the keyframe, the frames that lead it cannot be decoded.
    for (std::uint64_t each = first_ + 1; each < end() && at(each).is_leading; ++each) {
      shed(each, each + 1);
    }
    const bool is_whole = is_finished_ || (keyframe < end() && after_leading(keyframe));
    if (is_needed(first_)) {
      const bool has_room = bytes_from(first_) < kMaxBytes / 2;
      return terms.awaits_groups && !is_whole && has_room ? Step::wait : Step::decode;
    }
    if (!is_whole || keyframe == end()) break;
    forget_before(keyframe);
  }
  return Step::wait;
}

/// At an open keyframe the old decoder also gets that keyframe and the frames that lead it, which
/// only it can decode. The new one then begins at the same keyframe.
std::optional<PacketBuffer::Step> PacketBuffer::plan_handover(const Terms& terms) {
  const CodedFrame& next = at(cursor_);
  if (handover_) return cursor_ == *handover_ || next.is_leading ? Step::decode : Step::end_run;
  if (!next.is_clean() || (!terms.must_leave && next.coding == run_coding_)) return std::nullopt;
  const std::optional<std::uint64_t> trailing = after_leading(cursor_);
  if (!trailing) return terms.ends_when_idle ? Step::end_run : Step::wait;
  const auto leading = wanted_.upper_bound(cursor_);
  if (leading == wanted_.end() || leading->first >= *trailing) return Step::end_run;
  handover_ = cursor_;
  return Step::decode;
}

PacketBuffer::Taken PacketBuffer::take() {
  if (!std::exchange(is_in_run_, true)) cursor_ = run_keyframe_ = first_;
  const std::uint64_t number = cursor_++;
  Taken taken{entries_[number - first_].frame, number != handover_ && wanted_.erase(number) > 0};
  if (taken.frame->is_keyframe()) {
    // The decoder may still hold pictures of the group before, so that one stays.
    forget_before(std::exchange(run_keyframe_, number));
    run_coding_ = taken.frame->coding;
  }
  return taken;
}

void PacketBuffer::end_run(std::span<const std::uint64_t> owed) {
  is_in_run_ = false;
  handover_.reset();
  needed_until_ = 0;
  for (const std::uint64_t number : owed) {
    if (number >= first_) wanted_.emplace(number, Claim::owed);
  }
}

void PacketBuffer::shed_late(std::int64_t now_ns, bool is_patient) {
  while (!wanted_.empty()) {
    const auto [number, claim] = *wanted_.begin();
    const std::uint64_t keyframe = keyframe_after(number);
    const bool has_keyframe = keyframe < end();
    std::int64_t waited_ns = now_ns - at(number).due_ns;
    if (is_patient) {
      const auto later = keyframes_.upper_bound(number);
      const std::uint64_t start = later == keyframes_.begin() ? first_ : *std::prev(later);
      waited_ns -= at(has_keyframe ? keyframe : end() - 1).due_ns - at(start).due_ns;
    }
    const bool is_in_the_way =
        claim == Claim::extra && has_keyframe && waited_ns > kExtraPatienceNs;
    if (!is_in_the_way && !is_too_late(waited_ns, has_keyframe)) return;
    // However short decoding is, a source gets its latest keyframe when its turn comes.
    const bool is_spared = !has_keyframe && at(number).is_keyframe();
    shed_tail(is_spared ? number + 1 : number);
    if (is_spared) return;
  }
}

void PacketBuffer::shed_extras() {
  if (is_at_extras()) shed_tail(wanted_.begin()->first);
}

void PacketBuffer::shed_all() {
  shed(first_, end());
}

/// The frames that lead the next keyframe lean on this tail, so they go with it.
void PacketBuffer::shed_tail(std::uint64_t from) {
  const std::uint64_t keyframe = keyframe_after(from);
  shed(from, keyframe);
  if (needed_until_ <= keyframe) needed_until_ = 0;
  if (keyframe == end()) {
    sheds_group_ = true;
    return;
  }
  shed(keyframe + 1, after_leading(keyframe).value_or(end()));
  if (keyframe == *keyframes_.rbegin()) sheds_leading_ = true;
}

void PacketBuffer::shed(std::uint64_t from, std::uint64_t to) {
  for (auto each = wanted_.lower_bound(from); each != wanted_.end() && each->first < to;) {
    on_shed_(at(each->first));
    each = wanted_.erase(each);
  }
}

void PacketBuffer::forget_before(std::uint64_t number) {
  if (number <= first_) return;
  shed(first_, number);
  entries_.erase(entries_.begin(), entries_.begin() + static_cast<std::ptrdiff_t>(number - first_));
  keyframes_.erase(keyframes_.begin(), keyframes_.lower_bound(number));
  first_ = number;
}

const CodedFrame* PacketBuffer::first_wanted() const {
  return wanted_.empty() ? nullptr : &at(wanted_.begin()->first);
}

bool PacketBuffer::wants_only_extras() const {
  return is_at_extras() && keyframe_after(wanted_.begin()->first) == end();
}

std::size_t PacketBuffer::waiting_bytes() const {
  const std::uint64_t next = is_in_run_ ? cursor_ : first_;
  return wanted_.empty() && needed_until_ <= next ? 0 : bytes_from(next);
}

std::size_t PacketBuffer::bytes_from(std::uint64_t number) const {
  if (number >= end() || entries_.empty()) return 0;
  return total_bytes_ - entries_[std::max(number, first_) - first_].bytes_before;
}

std::uint64_t PacketBuffer::keyframe_after(std::uint64_t number) const {
  const auto found = keyframes_.upper_bound(number);
  return found == keyframes_.end() ? end() : *found;
}

std::optional<std::uint64_t> PacketBuffer::after_leading(std::uint64_t keyframe) const {
  std::uint64_t number = keyframe + 1;
  if (at(keyframe).access != Access::open) return number;
  while (number < end() && at(number).is_leading) ++number;
  return number < end() || is_finished_ ? std::optional(number) : std::nullopt;
}

bool PacketBuffer::is_needed(std::uint64_t number) const {
  if (number < needed_until_) return true;
  const std::uint64_t keyframe = keyframe_after(number);
  auto next = wanted_.lower_bound(number);
  if (next != wanted_.end() && next->first == keyframe) ++next;
  if (next == wanted_.end()) return false;
  return next->first < keyframe || next->first < after_leading(keyframe).value_or(end());
}

}  // namespace penstock::media
