#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>

#include "plugins/media/decoders/decoder.hpp"
#include "plugins/media/packets/packet_buffer.hpp"
#include "plugins/media/pool/placement.hpp"

namespace penstock::media {

/// The compressed video of one connection, or of one pass over a file, from its packets to its
/// pictures. Three threads meet here: the reader adds packets, one of the pool's decodes them, and
/// the source's own takes the outcomes to the ring. None waits for another, unless nothing may be
/// lost. Its lock is never held while a decoder works, nor while the pool is called.
class Stream final : private PictureTaker {
 public:
  struct Options {
    bool is_live = false;
    bool is_paced = false;  ///< It is live, or a file at its own pace.
    /// Called on any thread when there is something new for `next`, or the stream is over.
    std::function<void()> on_outcome;
  };

  /// The arguments outlive it.
  Stream(Ingest& ingest, RateLimit& limit, Options options);

  // The reader's. After each, the pool must be woken.

  /// Waits until the buffer may take another packet. False if `stop` came first.
  bool wait_for_room(const std::stop_token& stop);
  /// The first is a keyframe. `missing` frames that never came were to be shown up to that `pts`.
  void add(CodedFrame frame, std::uint64_t missing, std::int64_t missing_pts_ns);
  void finish();

  // The source's own thread's.

  struct Next {
    std::optional<Outcome> outcome;
    bool has_made_room = false;  ///< The pool must be woken.
  };
  /// Throws the stream's failure, once all that came before it has been taken.
  Next next();
  /// Whether, after `finish`, every packet has had its outcome.
  bool is_over();
  /// After it has left the pool: forgets the frames that have had no outcome, and counts them.
  std::uint64_t discard();

  // The pool's.

  enum class Turn : std::uint8_t { none, extra, owed };
  /// Whether a decoder has anything to do for it. Not while `work` runs.
  Turn turn();
  /// Gives a decoder a few packets, in this way. Adds them to
  /// `frames` and `work`, and returns whether the run goes on. Throws what the decoder throws;
  /// `rewind` or `fail` then follows.
  bool work(Decoder& decoder, Way way, std::uint64_t& frames, Work& work);
  /// The run ends, and another decoder begins again at the keyframe.
  void rewind();
  void fail(std::exception_ptr error);
  void shed_extras();

  /// The parts of it that the stream knows. Its loads are in `Work` a second.
  Demand demand(Coding& coding);
  /// Several times a second. If it `waits` for a session, its frames are not called late so soon.
  /// If it `must_leave` its session, its run ends at the next keyframe.
  void place(const Placement& placement, bool waits, bool must_leave);
  /// Its decoder is held up, but will catch up. So for a while no frame is given up as late.
  void excuse_delay();

  const Ingest& ingest() const { return ingest_; }
  bool is_live() const { return options_.is_live; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  PictureMemory& memory() override { return *memory_; }
  void note_damage(std::uint64_t number) override;
  bool show(std::uint64_t number) override;
  void take(Picture picture) override;

  // With the lock held.
  PacketBuffer::Step plan();
  /// How many packets have been read since the oldest whose picture has yet to reach the ring.
  std::uint64_t lead() const;
  bool has_room() const;
  bool has_given_all() const;
  bool should_wake_reader();
  void add_blank(const CodedFrame& frame);
  void shed_late();
  /// Lets go of the lock, and tells the reader and the source's thread what is new.
  void announce(Lock& lock);

  Ingest& ingest_;
  RateLimit& limit_;
  const Options options_;
  const std::shared_ptr<PictureMemory> memory_;
  const bool needs_pictures_;
  const bool is_lossless_;

  std::mutex mutex_;
  std::condition_variable_any room_;
  bool reader_waits_ = false;
  Selector selector_;
  PacketBuffer buffer_;
  std::deque<Outcome> outcomes_;
  PictureOrder order_;
  std::exception_ptr failure_;
  std::uint64_t packets_ = 0;
  bool is_finished_ = false;
  Coding coding_;
  bool can_move_ = true;
  bool is_in_order_ = false;
  std::int64_t frame_ns_ = 0;

  Placement placement_;
  Way run_way_ = Way::none;
  bool must_leave_ = false;
  std::int64_t patient_until_ns_ = 0;
  std::int64_t excused_ns_ = 0;
  std::int64_t excused_until_ns_ = 0;
  std::int64_t thinned_until_ns_ = 0;
};

}  // namespace penstock::media
