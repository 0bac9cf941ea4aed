#include "plugins/media/pool/stream.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "plugins/media/decoders/gpu_decoders.hpp"
#include "plugins/media/decoders/trial_streams.hpp"

namespace penstock::media {
namespace {

using Step = PacketBuffer::Step;

/// Decoding pauses while so many outcomes wait for the ring.
constexpr std::size_t kMaxOutcomes = 4;
/// In one turn. A live frame waits behind no more than this of a file.
constexpr int kTurnSteps = 4;
/// Others wait for a shared session, so that gets on with its group.
constexpr int kSharedTurnSteps = 32;
/// How far a file is read ahead. It covers the frames that lead a keyframe.
constexpr std::size_t kMaxFileFrames = 48;
/// The same for one that is only recorded, at its own pace. A snapshot comes so many frames late.
constexpr std::size_t kMaxBlankFrames = 2;
/// A shared group that is not whole after this is decoded as far as it goes, and later again.
constexpr std::int64_t kLongestGroupWaitNs = 4 * kNsPerSecond;
/// For how long a source is called `thinned`, or is patient, after the cause has passed.
constexpr std::int64_t kAftermathNs = 5 * kNsPerSecond;
/// To catch up in, once the driver has stopped holding a decoder up.
constexpr std::int64_t kExcusedNs = 2 * kNsPerSecond;
/// A GPU that is nearly full takes long over that, so it goes on while the stream is still behind.
constexpr std::int64_t kLongestExcusedNs = 30 * kNsPerSecond;
constexpr std::int64_t kBehindNs = kNsPerSecond / 4;

}  // namespace

Stream::Stream(Ingest& ingest, RateLimit& limit, Options options)
    : ingest_(ingest),
      limit_(limit),
      options_(std::move(options)),
      memory_(ingest.media().picture_memory()),
      needs_pictures_(!ingest.info().stages.get()->empty()),
      is_lossless_(!options_.is_live || ingest.media().blocks()),
      selector_(limit),
      buffer_([this](const CodedFrame& frame) {
        order_.lose(frame.packet->pts_ns, frame.duration_ns, {DropReason::decoder});
        thinned_until_ns_ = steady_ns() + std::max(kAftermathNs, 2 * selector_.group_ns());
      }),
      order_(limit, outcomes_, needs_pictures_) {}

/// Clips get the packets as they are read, so a longer lead would also crowd their buffer.
std::uint64_t Stream::lead() const {
  const Picture* next = outcomes_.empty() ? nullptr : std::get_if<Picture>(&outcomes_.front());
  if (next) return packets_ - next->number;
  return needs_pictures_ && buffer_.wanted() > 0 ? packets_ - buffer_.first_wanted()->number : 0;
}

/// Waking a thread is a system call, so the reader of a file gets half its lead for each.
bool Stream::should_wake_reader() {
  const bool wakes =
      reader_waits_ && has_room() && (failure_ || is_live() || lead() <= kMaxFileFrames / 2);
  if (wakes) reader_waits_ = false;
  return wakes;
}

bool Stream::has_room() const {
  if (failure_) return true;
  if (is_lossless_ && outcomes_.size() >= kMaxFileFrames) return false;
  const bool is_blank = options_.is_paced && !needs_pictures_;
  if (!options_.is_live && lead() >= (is_blank ? kMaxBlankFrames : kMaxFileFrames)) return false;
  if (buffer_.waiting_bytes() < PacketBuffer::kMaxBytes / 2) return true;
  // A burst is held back until it is due. After that it is too late, and is shed.
  const CodedFrame* first = buffer_.first_wanted();
  return !is_lossless_ && (!first || first->due_ns <= steady_ns());
}

bool Stream::wait_for_room(const std::stop_token& stop) {
  Lock lock(mutex_);
  while (!has_room() && !stop.stop_requested()) {
    reader_waits_ = true;
    room_.wait_for(lock, stop, std::chrono::milliseconds(100), [this] { return !reader_waits_; });
  }
  return !stop.stop_requested();
}

void Stream::add(CodedFrame frame, std::uint64_t missing, std::int64_t missing_pts_ns) {
  Lock lock(mutex_);
  if (failure_) return;
  frame.number = packets_++;
  coding_ = frame.coding;
  is_in_order_ = frame.is_in_order;
  frame_ns_ = frame.duration_ns;
  if (frame.is_keyframe()) can_move_ = frame.is_clean();
  if (missing > 0) order_.lose(missing_pts_ns, frame.duration_ns, {std::nullopt, missing});

  Claim claim = selector_.claim(frame, is_lossless_ ? 1 : placement_.share);
  // Skipping would take a file so far ahead of its events that their clips' packets are gone.
  if (!is_live() && needs_pictures_ && frame.is_shown && ingest_.media().wants_packets())
    claim = Claim::owed;
  if (!needs_pictures_ && claim != Claim::none) {
    const bool is_snapshot = ingest_.media().owes_snapshot() && !frame.is_leading &&
                             buffer_.wanted() == 0 && !buffer_.is_in_run() &&
                             placement_.way != Way::none &&
                             limit_.take(frame.packet->pts_ns, frame.duration_ns) > 0;
    if (!is_snapshot) add_blank(frame);
    claim = is_snapshot ? Claim::owed : Claim::none;
  }
  buffer_.add(std::make_shared<const CodedFrame>(std::move(frame)), claim);
  if (needs_pictures_) buffer_.keep_up();
  shed_late();
  announce(lock);
}

/// It keeps the source's counts, times and health going, with nothing decoded.
void Stream::add_blank(const CodedFrame& frame) {
  const Packet& packet = *frame.packet;
  order_.release_losses(packet.pts_ns);
  if (limit_.take(packet.pts_ns, frame.duration_ns) == 0) return;
  outcomes_.emplace_back(Picture{
      .item = {.pts_ns = packet.pts_ns, .time_ns = packet.time_ns, .read_ns = frame.read_ns},
      .format = {.width = std::max(frame.coding.width, 1U),
                 .height = std::max(frame.coding.height, 1U),
                 .orientation = packet.orientation},
      .number = frame.number,
      .series = frame.series,
      .duration_ns = frame.duration_ns,
      .due_ns = frame.due_ns});
}

void Stream::shed_late() {
  const std::int64_t now_ns = steady_ns();
  if (is_lossless_ || now_ns < excused_until_ns_) return;
  buffer_.shed_late(now_ns, now_ns < patient_until_ns_);
}

void Stream::excuse_delay() {
  const Lock lock(mutex_);
  excused_ns_ = steady_ns();
  excused_until_ns_ = excused_ns_ + kExcusedNs;
}

void Stream::announce(Lock& lock) {
  const CodedFrame* next = buffer_.first_wanted();
  order_.release_losses(next ? next->packet->pts_ns : std::numeric_limits<std::int64_t>::max());
  const bool wakes_reader = should_wake_reader();
  // That it is finished is no news, or each plan would wake every photo that waits for a decoder.
  const bool has_news = !outcomes_.empty() || failure_ || has_given_all();
  lock.unlock();
  if (wakes_reader) room_.notify_one();
  if (has_news) options_.on_outcome();
}

void Stream::finish() {
  Lock lock(mutex_);
  is_finished_ = true;
  buffer_.finish();
  announce(lock);
}

Stream::Next Stream::next() {
  const Lock lock(mutex_);
  if (outcomes_.empty()) {
    if (failure_) std::rethrow_exception(failure_);
    return {};
  }
  Next next{std::move(outcomes_.front()), outcomes_.size() == kMaxOutcomes};
  outcomes_.pop_front();
  if ((!needs_pictures_ && !outcomes_.empty()) || !should_wake_reader()) return next;
  room_.notify_one();
  return next;
}

bool Stream::is_over() {
  const Lock lock(mutex_);
  return has_given_all();
}

bool Stream::has_given_all() const {
  return is_finished_ && !failure_ && outcomes_.empty() && buffer_.wanted() == 0 &&
         !order_.holds_pictures() && !order_.has_losses();
}

std::uint64_t Stream::discard() {
  const Lock lock(mutex_);
  buffer_.end_run(order_.take_back(buffer_.first_kept()));
  buffer_.shed_all();
  order_.release_losses(std::numeric_limits<std::int64_t>::max());
  std::uint64_t frames = 0;
  for (const Outcome& outcome : std::exchange(outcomes_, {})) {
    const Loss* loss = std::get_if<Loss>(&outcome);
    frames += loss ? loss->frames : 1;
  }
  return frames;
}

Step Stream::plan() {
  if (failure_ || (needs_pictures_ && outcomes_.size() >= kMaxOutcomes)) return Step::wait;
  const bool is_in_run = buffer_.is_in_run();
  const Way way = is_in_run ? run_way_ : placement_.way;
  const CodedFrame* first = buffer_.first_wanted();
  // Only a stream that does not reorder can stop in mid-group.
  const bool is_overdue =
      first && first->is_in_order && steady_ns() - first->read_ns > kLongestGroupWaitNs;
  const bool must_leave = way != placement_.way || way == Way::shared || must_leave_;
  const bool may_wait = way == Way::shared && options_.is_live && needs_pictures_ && can_move_;
  // Even with no decoder to serve it, the buffer must forget the groups that have passed.
  const Step step = buffer_.plan({.holds_pictures = order_.holds_pictures(),
                                  .must_leave = must_leave,
                                  .awaits_groups = may_wait && !is_overdue,
                                  .ends_when_idle = !needs_pictures_});
  return way == Way::none ? Step::wait : step;
}

Stream::Turn Stream::turn() {
  const Lock lock(mutex_);
  const Step step = plan();
  if (step == Step::wait) return Turn::none;
  return step == Step::decode && buffer_.wants_only_extras() ? Turn::extra : Turn::owed;
}

bool Stream::work(Decoder& decoder, Way way, std::uint64_t& frames, Work& work) {
  Lock lock(mutex_);
  for (int steps = 0; steps < (way == Way::shared ? kSharedTurnSteps : kTurnSteps); ++steps) {
    const Step step = plan();
    // The pool decides on extras, one turn at a time.
    const bool is_extra = way == Way::shared ? buffer_.is_at_extras() : buffer_.wants_only_extras();
    if (step == Step::wait || (steps > 0 && step == Step::decode && is_extra)) {
      break;
    }
    if (step == Step::end_run) {
      lock.unlock();
      decoder.drain(*this);
      lock.lock();
      order_.end_run();
      must_leave_ = false;
      buffer_.end_run();
      break;
    }
    const bool begins_run = !buffer_.is_in_run();
    const auto [frame, is_wanted] = buffer_.take();
    run_way_ = way;
    order_.expect(frame, is_wanted);
    lock.unlock();
    if (begins_run) {
      decoder.abandon();
      ingest_.meter().set_decoder(decoder.name(frame->coding));
    }
    decoder.decode(*frame, *this);
    const Work own = work_of(*frame);
    work = {work.hardware + own.hardware, work.software + own.software};
    ++frames;
    lock.lock();
    order_.settle();
  }
  const bool goes_on = buffer_.is_in_run();
  announce(lock);
  return goes_on;
}

void Stream::note_damage(std::uint64_t number) {
  const Lock lock(mutex_);
  order_.note_damage(number);
}

bool Stream::show(std::uint64_t number) {
  const Lock lock(mutex_);
  return order_.show(number);
}

void Stream::take(Picture picture) {
  if (!picture.item.on_device) ingest_.meter().count_copy(picture.item.bytes);
  Lock lock(mutex_);
  order_.take(std::move(picture));
  announce(lock);
}

void Stream::rewind() {
  Lock lock(mutex_);
  buffer_.end_run(order_.take_back(buffer_.first_kept()));
  announce(lock);
}

void Stream::fail(std::exception_ptr error) {
  Lock lock(mutex_);
  if (!failure_) failure_ = std::move(error);
  announce(lock);
}

void Stream::shed_extras() {
  const Lock lock(mutex_);
  buffer_.shed_extras();
}

Demand Stream::demand(Coding& coding) {
  const Lock lock(mutex_);
  coding = coding_;
  const Work work = options_.is_paced && needs_pictures_ ? selector_.demand() : Work{};
  const CodedFrame* first = buffer_.first_wanted();
  const bool is_in_order = first ? first->is_in_order : is_in_order_;
  const std::uint32_t pictures = is_in_order ? coding_.held.in_order : coding_.held.in_any_order;
  // A file runs as fast as a whole session lets it. One that cannot move could not leave its seat.
  const bool may_sit =
      options_.is_live && can_move_ && needs_pictures_ && pictures > 0 &&
      TrialSize{coding_.width, coding_.height}.pixels() <= kTrialSizes.back().pixels();
  return {.can_move = can_move_,
          .is_occasional = !needs_pictures_,
          .pixels = 1.0 * coding_.width * coding_.height,
          .group_s = to_seconds(selector_.group_ns()),
          .frame_s = to_seconds(selector_.frame_ns() > 0 ? selector_.frame_ns() : frame_ns_),
          .pictures = pictures,
          .most_seats = may_sit ? std::max(kMostSeatedPictures / pictures, 1U) : 1,
          .kind = {static_cast<std::uint64_t>(coding_.codec), coding_.width, coding_.height,
                   coding_.held.surfaces},
          .hardware_load = work.hardware,
          .software_load = work.software,
          .way = !can_move_ && buffer_.is_in_run() ? run_way_ : placement_.way,
          .seats = placement_.seats};
}

void Stream::place(const Placement& placement, bool waits, bool must_leave) {
  Lock lock(mutex_);
  const std::int64_t now_ns = steady_ns();
  placement_ = placement;
  must_leave_ = must_leave;
  if (waits || placement.way == Way::shared) {
    patient_until_ns_ = now_ns + kAftermathNs + selector_.group_ns();
  }
  const CodedFrame* first = buffer_.first_wanted();
  const bool is_behind = first && now_ns - first->due_ns > kBehindNs;
  if (is_behind && placement.share == 1 && now_ns < excused_until_ns_) {
    excused_until_ns_ = std::min(now_ns + kExcusedNs, excused_ns_ + kLongestExcusedNs);
  }
  shed_late();

  constexpr std::array kByWay{Decoding::none, Decoding::own, Decoding::software, Decoding::shared};
  const Way way = buffer_.is_in_run() ? run_way_ : placement.way;
  ingest_.meter().set_decoding(!needs_pictures_ ? Decoding::none
                               : now_ns < thinned_until_ns_
                                   ? Decoding::thinned
                                   : kByWay.at(static_cast<std::size_t>(way)));
  announce(lock);
}

}  // namespace penstock::media
