#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "pipeline/intake/attachment.hpp"
#include "pipeline/intake/gap_merger.hpp"
#include "pipeline/intake/intake.hpp"
#include "pipeline/intake/ring.hpp"
#include "pipeline/memory/slot_pool.hpp"
#include "pipeline/plan/file_progress.hpp"

namespace penstock {

struct Parcel;

/// One attached source: its ring and slots, and what each of the runtime's threads keeps for it.
/// Its pipeline's intake owns it until it retires; its owner and the sinks' queues may hold it
/// longer. A `Handover` may give it to another pipeline.
class SourcePort final : public Attachment,
                         public SourceMeter,
                         public MediaIngest,
                         public SourceHandle,
                         public std::enable_shared_from_this<SourcePort> {
 public:
  static std::shared_ptr<SourcePort> attach(Intake& intake, SourceOptions options);

  const SourceInfo& info() const override { return info_; }
  std::uint32_t block() const override { return block_; }
  std::optional<int> gpu() const override { return gpu_; }
  Ref<Slot> acquire(std::size_t bytes) override;
  bool commit(Item item, const Format& format) override;
  void skip(std::uint64_t missing) override { ring.skip(missing); }
  void restart() override;
  void set_live() override { ring.set_live(true); }
  void report(SourceState state, std::string detail) override;
  SourceMeter& meter() override { return *this; }
  MediaIngest& media() override { return *this; }

  void set_decoder(std::string name) override;
  void set_decoding(Decoding decoding) override { decoding_ = decoding; }
  void count_copy(std::size_t bytes) override;
  void count_fault(PacketFault fault, std::uint64_t packets) override;

  void drop(DropReason reason, std::uint64_t frames) override { ring.drop(reason, frames); }
  void set_finite() override { ring.set_live(false); }
  bool blocks() const override { return ring.blocks(); }
  void wait_for_room(std::int64_t until_ns) override { ring.wait_for_room(until_ns); }
  std::shared_ptr<PictureMemory> picture_memory() const override { return pictures_; }
  bool owes_snapshot() const override { return owes_snapshot_.load(std::memory_order_relaxed); }
  bool wants_packets() const override;
  void tap(const std::shared_ptr<const Packet>& packet) override;

  std::int64_t delivered_time_ns() const override { return delivered.time_ns; }

  void close() override;
  void detach(SourceState state, std::string detail) override;
  void discard() override;
  std::shared_future<Snapshot> snapshot() override;
  bool is_retired() const override { return retired_; }
  void wait_until_retired(const std::stop_token& stop) override;
  SourceStats stats() const override;

  /// Any thread: posts to the mailbox of its pipeline. False if that is gone.
  bool request(Mailbox::Request request);

  // The delivery thread's.
  bool is_in(const Intake& intake) const { return intake_.load() == &intake; }
  /// Whether a later reading of its file must give the items that a failed job has lost.
  bool leaves_hole() const;
  void give_snapshot(Snapshot snapshot);
  /// After the last record.
  void retire();

  Ring ring;

  /// The dispatcher's, while the ring is listed.
  struct alignas(64) Scheduled {
    SourcePort* next = nullptr;
    std::uint64_t queued_at_job = 0;
    std::uint32_t home = 0;
    /// The delivery thread sets it while the host stages lag. No more items are taken meanwhile, so
    /// the source's own ring fills, and nobody else waits.
    std::atomic<bool> is_behind{false};
  } scheduled;

  /// The delivery thread's.
  struct alignas(64) Delivered {
    // As its items and notes are put in parcels.
    std::uint64_t next_ticket = 0;
    std::uint64_t next_position = 0;
    GapMerger gaps;
    std::shared_ptr<Binding> binding;
    Item last_item;
    bool has_changed = false;   ///< By a handover, since that item.
    Parcel* filling = nullptr;  ///< It waits for the one that is with the host stages.
    std::optional<std::int64_t> at_host_since_ns;

    // As parcels go to the sinks.
    std::uint64_t records = 0;
    std::uint64_t next_file_number = 0;  ///< The least that its next record with a `series` gets.
    bool has_lost_items = false;         ///< To a job that failed.
    Item reached;                        ///< The `seq` and the times that its records have got to.
    std::atomic<std::int64_t> time_ns{0};  ///< Any thread reads it.
    /// By stage. They last as long as the source, since a record may outlast its pipeline.
    std::vector<std::string_view> stage_names;
  } delivered;

  /// By stage. They belong to the thread that has the source's parcel.
  std::vector<StageLocal> host_locals;

 private:
  friend class Handover;

  SourcePort(Intake& intake, SourceOptions options);

  /// Publishes the stages of `plan` with these overrides, and returns what its host stages keep.
  std::vector<StageLocal> attach_stages(const PipelinePlan& plan, const Setting& overrides);
  std::vector<std::string_view> keep_names(const StageGraph& graph);
  void bind(const Format& format);
  /// Becomes a source of `to`, which may be where it is, and unparks its ring.
  void move_to(Intake& to);
  void post(SourceState state, std::string detail, bool is_last, std::int64_t time_ns = 0);

  SourceInfo info_;
  const std::uint32_t block_;
  const bool is_video_;
  const std::optional<int> gpu_;
  const std::shared_ptr<PictureMemory> pictures_;
  SlotPool slots_;
  std::atomic<bool> retired_{false};
  std::atomic<bool> closed_by_owner_{false};
  std::array<std::atomic<std::uint64_t>, kPacketFaults> packet_faults_{};

  // The locks, in the order in which they are taken.

  /// Held through a commit, so that `detach` from another thread can wait for one to end.
  std::mutex commit_mutex_;
  std::shared_ptr<Binding> binding_;
  bool detached_ = false;

  /// Held while a binding is made, and through a handover, which so knows all that there are.
  std::mutex bind_mutex_;
  std::vector<std::weak_ptr<Binding>> bindings_;
  std::set<std::string> names_;

  /// Held briefly to use the intake, which may be destroyed once the source has left it, and around
  /// the snapshot, which its mailbox counts.
  mutable std::mutex intake_mutex_;
  std::atomic<Intake*> intake_;
  std::condition_variable_any has_retired_;
  std::shared_ptr<Mailbox> mailbox_;
  std::atomic<bool> owes_snapshot_{false};
  bool gives_snapshots_;
  std::promise<Snapshot> snapshot_promise_;
  std::shared_future<Snapshot> snapshot_;

  mutable std::mutex decoder_mutex_;
  std::string decoder_;
  std::atomic<Decoding> decoding_{Decoding::none};
  std::atomic<std::uint64_t> damaged_{0};
};

}  // namespace penstock
