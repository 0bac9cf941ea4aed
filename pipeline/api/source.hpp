#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>

#include "pipeline/api/decoding.hpp"
#include "pipeline/api/item.hpp"
#include "pipeline/api/record.hpp"

namespace penstock {

enum class SourceState : std::uint8_t {
  connecting,
  up,
  stalled,
  unreachable,
  unauthorized,
  unsupported,
  failed,
  ended,    ///< A file was read to its end, or live input was stopped.
  stopped,  ///< A file was stopped part-way.
};

std::string_view name_of(SourceState state);

enum class DropReason : std::uint8_t { overflow, paused, shutdown, error, decoder };
inline constexpr std::size_t kDropReasons = 5;

std::string_view name_of(DropReason reason);

/// What can happen to a packet on its way to the ring. Those before `reordered` are discarded.
enum class PacketFault : std::uint8_t {
  duplicate,
  late,   ///< It came after its place had been reported as a gap.
  stray,  ///< Its counter fits no stream.
  wrong_size,
  socket_overflow,  ///< The kernel had no room for it.
  reordered,        ///< It came after a later one, and was put in its place.
  sender_restart,   ///< It began a new stream.
};
inline constexpr std::size_t kPacketFaults = 7;

std::string_view name_of(PacketFault fault);

/// Why a source stopped. The message names the cause, and holds no secret.
class SourceError : public std::runtime_error {
 public:
  SourceError(SourceState new_state, const std::string& cause)
      : std::runtime_error(cause), state(new_state) {}

  SourceState state;
};

/// What a source says about itself for the metrics and the status page. Any thread may call these.
class SourceMeter {
 public:
  virtual ~SourceMeter() = default;

  /// For the `decoder` label of `source_info`.
  virtual void set_decoder(std::string name) = 0;
  /// For its `decoding` label.
  virtual void set_decoding(Decoding decoding) = 0;
  /// Counts a copy made on the host on the way into a slot.
  virtual void count_copy(std::size_t bytes) = 0;
  virtual void count_fault(PacketFault fault, std::uint64_t packets) = 0;
};

/// What a source needs only if it buffers and decodes compressed media. `drop` is for the thread
/// that commits; the rest are for any.
class MediaIngest {
 public:
  virtual ~MediaIngest() = default;

  /// So many frames reached us and were given up before the ring. They count as received and
  /// dropped, and become a gap record.
  virtual void drop(DropReason reason, std::uint64_t frames) = 0;
  /// Before its first item: what was tried again as a camera has turned out to be a file.
  virtual void set_finite() = 0;

  /// Whether a full ring holds the source back, so that nothing of it may be dropped.
  virtual bool blocks() const = 0;
  /// Returns when the ring has room or is closed, or at this time by `steady_ns`. It lets a burst
  /// into a ring that would drop it.
  virtual void wait_for_room(std::int64_t until_ns) = 0;

  /// For pictures that a decoder makes. It may outlive this object.
  virtual std::shared_ptr<PictureMemory> picture_memory() const = 0;
  /// Whether a snapshot waits for the next picture. In a pipeline with no stages nothing else reads
  /// one, so there a frame may be committed with no slot and no bytes.
  virtual bool owes_snapshot() const = 0;

  /// Whether a sink records the compressed stream. It is cheap to ask, and may change at any time.
  virtual bool wants_packets() const = 0;
  /// Hands a packet to those sinks, ahead of its frame. It never waits for their output.
  virtual void tap(const std::shared_ptr<const Packet>& packet) = 0;
};

/// A source's way into its ring. `commit`, `skip` and `restart` are for one thread at a time; the
/// rest are for any.
class Ingest {
 public:
  virtual ~Ingest() = default;

  virtual const SourceInfo& info() const = 0;
  /// The pipeline's `block`: the most samples per channel in an item. 0 for video.
  virtual std::uint32_t block() const = 0;
  /// The pipeline's CUDA device, if it has one. Items may then lie in the memory of that device's
  /// primary context, if they are written by the time of their commit.
  virtual std::optional<int> gpu() const = 0;

  /// Lends pinned memory, aligned to 256 bytes, which may outlive this object. It never waits: the
  /// ring bounds the queue, not the pool. Past the memory budget it throws, with the numbers.
  virtual Ref<Slot> acquire(std::size_t bytes) = 0;

  /// Queues an item, which is then counted as received; a full ring blocks or drops, by the
  /// source's `overflow`. The first item after any other state makes the source `up`. Returns false
  /// once the ring is closed. Throws `SourceError` if the item is past a limit or a stage refuses
  /// its format.
  virtual bool commit(Item item, const Format& format) = 0;

  /// So many frames or samples were lost before they reached us. It becomes a gap record.
  virtual void skip(std::uint64_t missing) = 0;
  /// The next item does not continue the last (a reconnect, a loop): device stages start afresh.
  virtual void restart() = 0;

  /// Live input drops rather than blocks by default, and is run again when it stops. A source says
  /// so as soon as it knows, before it can fail.
  virtual void set_live() = 0;
  /// Gives a `health` record, in order with the items, if state or detail is new.
  virtual void report(SourceState state, std::string detail) = 0;

  // Both live as long as this object.
  virtual SourceMeter& meter() = 0;
  virtual MediaIngest& media() = 0;
};

class Source {
 public:
  virtual ~Source() = default;

  /// Runs on a thread of its own until the input ends or `stop` is requested, and throws
  /// `SourceError` if it fails. For live input it is called again after either, and `pts` goes on.
  /// Nothing of the source touches `ingest` after it returns.
  virtual void run(Ingest& ingest, std::stop_token stop) = 0;
};

}  // namespace penstock
