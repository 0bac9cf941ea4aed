#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "pipeline/api/decoding.hpp"
#include "pipeline/api/quota.hpp"
#include "plugins/media/pool/capacity_meter.hpp"
#include "plugins/media/pool/session_store.hpp"
#include "plugins/media/pool/stream.hpp"

namespace penstock::media {

/// A source's `decode`.
enum class Choice : std::uint8_t { automatic, hardware, software };

/// All the decoders of the process, on a fixed number of threads.
///
/// An *engine* is one kind of decoder on one device, with its threads and a queue of the streams
/// that have work for it. A planner's thread asks `place` several times a second which engine each
/// stream belongs to, and a stream moves at its next keyframe. One lock guards all of this. It is
/// taken before a stream's own, and is not held while a decoder works.
class DecoderPool final : public Decoders {
 public:
  /// Tests put their own in the place of a GPU's.
  struct Finders {
    std::function<GpuDecoders(int gpu)> nvdec = find_nvdec;
    std::function<GpuDecoders(int gpu)> nvjpeg = find_nvjpeg;
  };

  struct Wishes {
    Choice choice = Choice::automatic;
    Rank rank = Rank::normal;
    /// Told why the GPU cannot take a stream that goes on in software. It must not wait.
    std::function<void(const std::string& reason)> on_fallback;
  };

  class Membership;

  /// No thread starts until a stream needs it.
  explicit DecoderPool(Finders finders) : finders_(std::move(finders)) {}
  /// Every stream has left by then.
  ~DecoderPool() override;

  void set_limits(const DecoderLimits& limits) override;
  std::vector<DecoderStats> stats() const override;

 private:
  using Lock = std::unique_lock<std::mutex>;
  enum class Kind : std::uint8_t { software, nvdec, nvjpeg };
  struct Member;
  /// By the time at which each is due its turn.
  using Queue = std::multimap<std::int64_t, Member*>;

  struct Engine {
    Kind kind = Kind::software;
    int gpu = 0;
    GpuDecoders decoders;
    std::optional<SessionStore> sessions;
    std::string no_room;  ///< Why the last session was refused.
    Queue queue;
    Queue waiting;  ///< For a session.
    bool has_sharers = false;
    std::uint32_t extra_threads = 0;  ///< Those that decode extras now.
    std::condition_variable has_work;
    std::uint32_t idle_threads = 0;
    std::uint32_t woken_threads = 0;  ///< Those of the idle that have been called.

    /// Of each thread; but for NVDEC, whose threads only wait for the GPU, of all its engines.
    CapacityMeter meter{0};
    std::int64_t metered_ns = 0;  ///< When the last turn began or ended.
    double recent_work = 0;       ///< Since `recent_ns`.
    std::int64_t recent_ns = 0;
    double load_ratio = 0;
    std::uint64_t frames = 0;
    std::int64_t busy_ns = 0;

    std::optional<Quota> quota;
    std::vector<std::thread> threads;
  };

  struct Member {
    Stream& stream;
    Wishes wishes;
    Engine* gpu_engine = nullptr;  ///< The one for its codec, on its pipeline's GPU.
    /// Why that cannot take it, for as long as its `coding` stays.
    std::string refusal;
    bool needs_whole_session = false;  ///< Likewise.
    Coding coding;
    Placement placement;
    SessionKind kind;  ///< Of the session that it is placed in.
    bool has_failed = false;
    bool has_decoded = false;

    // What it decodes with. It keeps that from one run to the next, unless it shares.
    std::unique_ptr<Decoder> decoder;
    Engine* engine = nullptr;
    Way way = Way::none;
    std::optional<SessionStore::Ticket> ticket;
    bool is_in_run = false;

    bool is_running = false;
    std::int64_t turn_ns = 0;  ///< When its last turn began.
    Queue* queue = nullptr;    ///< The one that it is in.
    Queue::iterator place;
    bool is_extra = false;
    std::int64_t served_ns = 0;  ///< When it last got a session.
  };

  // Joining and leaving: decoder_pool.cpp.
  std::list<Member>::iterator join(Stream& stream, Codec codec, Wishes wishes);
  void leave(std::list<Member>::iterator member);
  void wake(Member& member);
  /// Makes it on first use, with the lock let go of meanwhile.
  Engine& engine_for(Kind kind, int gpu, Lock& lock);
  /// Throws `SourceError` if there is room for none of its threads.
  void start_threads(Engine& engine);

  // Turns: turns.cpp. All but the first have the lock held.
  void serve(Engine& engine);
  static bool has_turn(const Engine& engine);
  /// After anything that may have filled a queue. Waking a thread is a system call, which would
  /// double the time for which the lock is held.
  void unlock_and_call_threads(Lock& lock);
  void take_turn(Engine& engine, Member& member, Lock& lock);
  void note_refusal(Engine& engine, Member& member, const DecoderRefusal& refusal);
  void schedule(Member& member);
  static bool must_move(const Member& member);
  static std::int64_t due_ns_of(const Member& member, std::int64_t from_ns);
  bool find_decoder(Member& member);
  static void enqueue(Member& member, Queue& queue, std::int64_t due_ns);
  static void dequeue(Member& member);
  static void release_decoder(Member& member, bool spoils_session = false);
  void serve_waiting(Engine& engine);
  static void meter(Engine& engine, double work);

  // Planning: planning.cpp.
  void plan_until_stopped();
  void plan();
  Demand demand_of(Member& member);
  std::string why_not_gpu(const Member& member) const;
  static bool waits_for_driver(const Member& member);
  void apply(Member& member, const Demand& demand, const Placement& placement);
  static void fail(Member& member, std::exception_ptr error);
  void ask_for_plan();

  const Finders finders_;
  std::mutex finding_mutex_;  ///< Held while an engine is made.
  mutable std::mutex mutex_;
  DecoderLimits limits_;
  std::map<std::pair<Kind, int>, Engine> engines_;
  Engine* software_ = nullptr;
  std::list<Member> members_;
  std::condition_variable turn_ended_;
  bool is_stopping_ = false;

  std::condition_variable planner_bell_;
  bool needs_plan_ = false;
  std::optional<Quota> planner_quota_;
  std::thread planner_;
};

/// A stream's place in the pool. Any thread may wake it.
class DecoderPool::Membership {
 public:
  /// The stream has its first packet, and outlives this. Throws `SourceError`.
  Membership(DecoderPool& pool, Stream& stream, Codec codec, Wishes wishes)
      : pool_(pool), member_(pool.join(stream, codec, std::move(wishes))) {}
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  /// Waits for the stream's turn to end, if it is having one.
  ~Membership() { pool_.leave(member_); }

  /// The stream may have work for a decoder.
  void wake() { pool_.wake(*member_); }

 private:
  DecoderPool& pool_;
  std::list<Member>::iterator member_;
};

}  // namespace penstock::media
