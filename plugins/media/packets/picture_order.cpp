#include "plugins/media/packets/picture_order.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace penstock::media {
namespace {

/// No codec holds a picture back for more packets than this, with fields counted.
constexpr std::uint64_t kMaxReorder = 40;

bool gives_pictures_at_once(Codec codec) {
  return codec == Codec::jpeg || codec == Codec::vp8 || codec == Codec::vp9;
}

}  // namespace

void PictureOrder::expect(std::shared_ptr<const CodedFrame> frame, bool is_wanted) {
  if (frame->access == Access::gradual) {
    keyframes_to_whole_ = last_fed_ ? std::max(keyframes_to_whole_ - 1, 0) : 1;
  } else if (frame->is_keyframe()) {
    leading_are_damaged_ = std::exchange(keyframes_to_whole_, 0) > 0 || frame->follows_loss;
    last_whole_keyframe_ = frame->number;
  }
  if (frame->follows_loss && frame->access <= Access::gradual) keyframes_to_whole_ = 2;
  if (is_wanted && !first_pts_ns_)
    first_pts_ns_ = frame->start_pts_ns.value_or(frame->packet->pts_ns);
  const bool is_damaged =
      keyframes_to_whole_ > 0 || frame->is_cut_short || (frame->is_leading && leading_are_damaged_);
  if (frame->is_shown) entries_[frame->number] = {frame, is_wanted, is_damaged};
  last_fed_ = std::move(frame);
}

void PictureOrder::note_damage(std::uint64_t number) {
  const auto found = entries_.find(number);
  const bool is_showing = showing_.frame && showing_.frame->number == number;
  if (Entry* own = is_showing ? &showing_ : found != entries_.end() ? &found->second : nullptr) {
    own->is_damaged = true;
    // Nothing after the keyframe leans on the frames that lead it.
    if (own->frame->is_disposable || own->frame->is_leading) return;
  }
  const bool is_healed = last_whole_keyframe_ > number;
  const auto taint = [&](Entry& entry) {
    if (!entry.frame || entry.frame->number < number) return;
    const bool is_past_it = is_healed && entry.frame->number >= last_whole_keyframe_;
    entry.is_damaged = entry.is_damaged || !is_past_it || entry.frame->is_leading;
  };
  taint(showing_);
  for (auto& each : entries_) taint(each.second);
  if (!is_healed) keyframes_to_whole_ = 2;
}

bool PictureOrder::show(std::uint64_t number) {
  auto node = entries_.extract(number);
  if (!node) return false;
  Entry& entry = node.mapped();
  const CodedFrame& frame = *entry.frame;
  if (frame.is_in_order || frame.access == Access::closed) give_up_before(number);
  showing_pts_ns_ = pts_of(frame);
  if (!entry.is_wanted) return false;
  give_losses(showing_pts_ns_);
  if (thins_ && !limit_.would_take(showing_pts_ns_, frame.duration_ns)) return false;
  showing_ = std::move(entry);
  return true;
}

/// Where the stamps are missing, or are those of decoding, each picture follows the one before.
std::int64_t PictureOrder::pts_of(const CodedFrame& frame) {
  std::int64_t pts_ns = frame.packet->pts_ns;
  const bool comes_late = last_shown_pts_ns_ && frame.number < last_shown_;
  const bool comes_early = !entries_.empty() && entries_.begin()->first < frame.number;
  reorders_ = reorders_ || comes_late || comes_early;
  if (comes_late && pts_ns < *last_shown_pts_ns_) trusts_stamps_ = false;
  if (reorders_ && !(frame.is_stamped && trusts_stamps_)) {
    if (last_shown_pts_ns_) {
      pts_ns = *last_shown_pts_ns_ + frame.duration_ns;
    } else {
      // A run's first picture comes after the frames that lead it, which came after it.
      for (const auto& [number, entry] : entries_) {
        if (entry.frame->is_leading) pts_ns += frame.duration_ns;
      }
    }
  }
  last_shown_ = frame.number;
  last_shown_pts_ns_ = pts_ns;
  return pts_ns;
}

void PictureOrder::take(Picture picture) {
  const CodedFrame& frame = *showing_.frame;
  const Packet& packet = *frame.packet;
  limit_.take(showing_pts_ns_, frame.duration_ns);
  shift_ns_ = std::max(shift_ns_, first_pts_ns_.value_or(0) - showing_pts_ns_);
  picture.item.pts_ns = showing_pts_ns_ + shift_ns_;
  // A camera's `time` is that of arrival, in which a later picture may have been earlier.
  const std::int64_t moved_ns = frame.is_live ? 0 : picture.item.pts_ns - packet.pts_ns;
  picture.item.time_ns = packet.time_ns + moved_ns;
  if (last_time_ns_ - picture.item.time_ns < kNsPerSecond) {
    picture.item.time_ns = std::max(picture.item.time_ns, last_time_ns_);
  }
  last_time_ns_ = picture.item.time_ns;
  picture.item.damaged = showing_.is_damaged;
  picture.item.read_ns = frame.read_ns;
  picture.format.orientation = packet.orientation;
  picture.number = frame.number;
  picture.series = frame.series;
  picture.duration_ns = frame.duration_ns;
  picture.due_ns = frame.due_ns;
  outcomes_.emplace_back(std::move(picture));
  showing_ = {};
}

void PictureOrder::settle() {
  const std::uint64_t next = last_fed_->number + 1;
  give_up_before(next - (gives_pictures_at_once(last_fed_->coding.codec)
                             ? 0
                             : std::min(next, kMaxReorder + 1)));
}

void PictureOrder::end_run() {
  give_up_before(std::numeric_limits<std::uint64_t>::max());
  last_fed_.reset();
  last_shown_pts_ns_.reset();
  keyframes_to_whole_ = 0;
}

std::vector<std::uint64_t> PictureOrder::take_back(std::uint64_t first_kept) {
  if (showing_.frame) {
    const std::uint64_t number = showing_.frame->number;
    entries_[number] = std::exchange(showing_, {});
  }
  give_up_before(first_kept);
  std::vector<std::uint64_t> owed;
  for (const auto& [number, entry] : std::exchange(entries_, {})) {
    if (entry.is_wanted) owed.push_back(number);
  }
  end_run();
  return owed;
}

void PictureOrder::give_up_before(std::uint64_t number) {
  while (!entries_.empty() && entries_.begin()->first < number) {
    const Entry entry = std::move(entries_.extract(entries_.begin()).mapped());
    // These have packets that stand for no picture, and only a decoder can tell them.
    const Codec codec = entry.frame->coding.codec;
    const bool may_be_empty = (codec == Codec::mpeg4 || codec == Codec::other) && !entry.is_damaged;
    if (!entry.is_wanted || may_be_empty) continue;
    lose(entry.frame->packet->pts_ns, entry.frame->duration_ns, {DropReason::error});
  }
}

void PictureOrder::lose(std::int64_t pts_ns, std::int64_t duration_ns, Loss loss) {
  losses_.emplace(pts_ns, PendingLoss{loss, duration_ns});
}

void PictureOrder::release_losses(std::int64_t pts_ns) {
  if (losses_.empty()) return;
  for (const auto& [number, entry] : entries_) {
    if (entry.is_wanted) pts_ns = std::min(pts_ns, entry.frame->packet->pts_ns);
  }
  if (!showing_.frame) give_losses(pts_ns);
}

void PictureOrder::give_losses(std::int64_t until_pts_ns) {
  while (!losses_.empty() && losses_.begin()->first < until_pts_ns) {
    auto [loss, duration_ns] = losses_.begin()->second;
    loss.frames = limit_.take(losses_.begin()->first, duration_ns, loss.frames);
    losses_.erase(losses_.begin());
    Loss* last = outcomes_.empty() ? nullptr : std::get_if<Loss>(&outcomes_.back());
    if (last && last->reason == loss.reason) {
      last->frames += loss.frames;
    } else if (loss.frames > 0) {
      outcomes_.emplace_back(loss);
    }
  }
}

bool PictureOrder::holds_pictures() const {
  return showing_.frame ||
         std::ranges::any_of(entries_, [](const auto& entry) { return entry.second.is_wanted; });
}

}  // namespace penstock::media
