#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/api/source.hpp"
#include "pipeline/device/thread.hpp"
#include "pipeline/plan/binding.hpp"
#include "pipeline/plan/counters.hpp"
#include "pipeline/plan/job.hpp"
#include "pipeline/plan/options.hpp"
#include "pipeline/plan/stats.hpp"

namespace penstock {

/// A change in a source's state, to become a `health` record ahead of the item `seq`.
struct Note {
  SourceState state = SourceState::connecting;
  std::string detail;
  std::uint64_t seq = 0;
  std::uint64_t position = 0;
  std::int64_t pts_ns = 0;
  std::int64_t time_ns = 0;
  bool is_news = true;
  bool is_last = false;
};

/// A source's bounded queue and the ledger of its items. It has one lock, shared by that source's
/// threads, the dispatcher (which never waits for it) and now and then the delivery thread.
///
/// A ring is *listed* from the push that finds it empty to the take that leaves it so. For that
/// time the scheduler has it in exactly one of its queues. A ring that is *parked* gives no items
/// and is unlisted at the next chance, so that its source can change pipelines.
class Ring {
 public:
  enum class Pushed : std::uint8_t { refused, accepted, newly_listed };

  struct Taken {
    std::uint32_t items = 0;
    bool still_listed = true;
    bool job_is_full = false;
  };

  Ring(std::uint32_t slots, std::optional<Overflow> overflow);

  // The source's side.
  Pushed push(Item&& item, const std::shared_ptr<Binding>& binding, bool is_paused);
  void wait_for_room(std::int64_t until_ns);
  void skip(std::uint64_t missing);
  /// The `position` that the next item will get.
  std::uint64_t next_position() const;
  void drop(DropReason reason, std::uint64_t frames);
  /// False if there is nothing new to say. A `time_ns` of 0 leaves the time to the ring.
  bool post(SourceState state, std::string detail, bool is_last, std::int64_t time_ns);
  void set_live(bool is_live) { live_ = is_live; }
  void close();
  void discard(DropReason reason);

  // For a handover.
  /// A full ring then holds even live input back, since that is meant to be for a moment.
  void park();
  /// It is for longer, so live input overflows again.
  void stay_parked();
  bool is_parked() const;
  /// Whether it is unlisted, and every item that was taken from it has been counted.
  bool is_at_rest() const;
  /// Returns whether it is newly listed.
  bool unpark();

  // The dispatcher's side.
  /// Moves items of one binding into a new run of `job`, as far as `room` allows.
  Taken take(SourcePort& source, std::uint32_t share, Room& room, Job& job);
  /// For a ring that may be empty or parked. Like `take`, it gives up if the lock is held.
  enum class Swept : std::uint8_t { unlisted, has_items, locked };
  Swept sweep();
  /// A hint that `take` comes soon.
  void expect_take() const {
    claim_lines(&mutex_, 128);
    claim_lines(&entries_[likely_head_], sizeof(Entry) + 63);
  }
  /// When it was last listed.
  std::int64_t listed_ns() const { return listed_ns_; }

  // The delivery thread's side.
  void count_processed(std::uint32_t items) { processed_.add(items); }
  void count_lost(std::uint32_t items) { lost_.add(items); }
  /// The next note, if it belongs ahead of the item `seq`.
  std::optional<Note> note_before(std::uint64_t seq);
  /// The next note, if every item ahead of it has been delivered or dropped.
  std::optional<Note> due_note();
  bool has_notes() const { return has_notes_.load(std::memory_order_acquire); }

  // Any thread.
  bool is_live() const { return live_; }
  bool blocks() const { return overflow() == Overflow::block; }
  SourceState state() const { return state_; }
  SourceStats stats() const;

 private:
  struct Entry {
    Item item;
    std::shared_ptr<Binding> binding;
  };

  Overflow overflow() const {
    return overflow_.value_or(live_ ? Overflow::drop_oldest : Overflow::block);
  }
  bool has_discarded() const;
  Entry pop();
  void drop_queued(DropReason reason);
  void count_drop(DropReason reason) { ++dropped_.at(static_cast<std::size_t>(reason)); }
  std::optional<Note> pop_note();

  const std::optional<Overflow> overflow_;
  std::atomic<bool> live_{false};
  std::atomic<bool> has_notes_{false};
  std::atomic<SourceState> state_{SourceState::connecting};
  std::vector<Entry> entries_;

  alignas(64) mutable std::mutex mutex_;
  std::uint32_t head_ = 0;
  std::uint32_t size_ = 0;
  std::uint64_t taken_ = 0;
  bool listed_ = false;
  bool parked_ = false;
  bool holds_back_ = false;
  bool closed_ = false;
  bool ended_ = false;
  bool producer_waits_ = false;
  std::int64_t listed_ns_ = 0;
  std::uint64_t received_ = 0;
  std::uint64_t position_ = 0;
  std::int64_t last_pts_ns_ = 0;
  std::int64_t last_time_ns_ = 0;
  std::uint64_t missing_ = 0;
  std::array<std::uint64_t, kDropReasons> dropped_{};
  std::optional<std::string> detail_;  ///< Of the last note, if there was one.
  std::deque<Note> notes_;
  std::condition_variable has_room_;

  alignas(64) std::uint32_t likely_head_ = 0;  ///< The dispatcher's, so it needs no lock.

  alignas(64) Counter<> processed_;
  Counter<> lost_;
};

}  // namespace penstock
