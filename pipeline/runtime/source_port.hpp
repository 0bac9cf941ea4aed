#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "pipeline/memory/slot_pool.hpp"
#include "pipeline/runtime/core.hpp"
#include "pipeline/runtime/ring.hpp"
#include "pipeline/runtime/runtime.hpp"

namespace penstock {

/// One attached source: its ring and slots, and what each of the runtime's threads keeps for it.
/// The core owns it until it retires; its owner and the sinks' queues may hold it longer.
class SourcePort final : public Attachment,
                         public SourceHandle,
                         public std::enable_shared_from_this<SourcePort> {
 public:
  static std::shared_ptr<SourcePort> make(Core& core, SourceOptions options);

  const SourceInfo& info() const override { return info_; }
  std::uint32_t block() const override { return block_; }
  Ref<Slot> acquire(std::size_t bytes) override;
  bool commit(Item item, const Format& format) override;
  void skip(std::uint64_t missing) override { ring.skip(missing); }
  void drop(DropReason reason, std::uint64_t frames) override { ring.drop(reason, frames); }
  void restart() override;
  void set_live() override { ring.set_live(); }
  void report(SourceState state, std::string detail) override;
  void set_decoder(std::string name) override;
  void set_decoding(Decoding decoding) override { decoding_ = decoding; }
  void count_copy(std::size_t bytes) override;
  void count_mishap(Mishap mishap, std::uint64_t packets) override;
  bool blocks() const override { return ring.blocks(); }
  void wait_for_room(std::int64_t until_ns) override { ring.wait_for_room(until_ns); }
  std::shared_ptr<PictureMemory> picture_memory() const override { return core_.pictures; }
  bool owes_snapshot() const override { return owes_snapshot_.load(std::memory_order_relaxed); }
  bool wants_packets() const override { return core_.feeds.wants_packets(); }
  void tap(const std::shared_ptr<const Packet>& packet) override;
  std::optional<int> gpu() const override { return core_.device->cuda_index(); }
  void announce(Value data) override;
  std::int64_t delivered_time_ns() const override { return delivered.time_ns; }

  void close() override { ring.close(); }
  void detach(SourceState state, std::string detail) override;
  void discard() override;
  std::shared_future<Snapshot> snapshot() override;
  bool is_retired() const override { return retired_; }
  SourceStats stats() const override;

  // The delivery thread's.
  void give_snapshot(Snapshot snapshot);
  /// After the last record.
  void retire();

  Ring ring;

  /// The dispatcher's, while the ring is listed.
  struct alignas(64) Scheduled {
    SourcePort* next = nullptr;
    std::uint64_t queued_at_job = 0;
    std::uint32_t home = 0;
  } scheduled;

  /// The delivery thread's.
  struct alignas(64) Delivered {
    std::uint64_t next_ticket = 0;
    std::uint64_t next_position = 0;
    std::uint64_t records = 0;
    std::uint64_t noted_seq = 0;
    std::atomic<std::int64_t> time_ns{0};  ///< Any thread reads it.
    std::shared_ptr<Binding> binding;
    Item last_item;
    std::vector<std::unique_ptr<SourceLocal>> host_locals;  ///< By stage.
  } delivered;

 private:
  SourcePort(Core& core, SourceOptions options);

  void bind(const Format& format);
  void post(SourceState state, std::string detail, bool is_last, std::int64_t time_ns = 0);

  Core& core_;
  SourceInfo info_;
  std::uint32_t block_;
  const bool is_video_;
  std::shared_ptr<Mailbox> mailbox_;
  SlotPool slots_;
  std::atomic<bool> retired_{false};
  std::array<std::atomic<std::uint64_t>, kMishaps> mishaps_{};

  /// Held through a commit, so that `detach` from another thread can wait for one to end.
  std::mutex commit_mutex_;
  std::shared_ptr<Binding> binding_;
  bool detached_ = false;

  std::mutex snapshot_mutex_;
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
