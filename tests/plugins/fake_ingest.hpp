#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "pipeline/api/source.hpp"

namespace penstock {

/// Stands in for a ring, and notes what a source does to it.
class FakeIngest final : public Ingest, public SourceMeter, public MediaIngest {
 public:
  struct Commit {
    Item item;  ///< Its slot is let go of, unless `keep_slots` is set.
    Format format;
    bool restarted = false;
    bool was_live = false;
    bool in_slot = false;  ///< Whether its bytes lay in memory from `acquire`.
  };

  struct Tap {
    std::shared_ptr<const Packet> packet;
    std::size_t commits_before;
  };

  const SourceInfo& info() const override { return info_; }
  std::uint32_t block() const override { return block_samples; }

  Ref<Slot> acquire(std::size_t bytes) override { return lend(bytes); }
  Ref<Slot> lend(std::size_t bytes) const {
    if (bytes > max_slot_bytes) throw SourceError(SourceState::failed, "over the memory budget");
    return Ref<Slot>(new HeapSlot(lent, bytes));
  }

  bool commit(Item item, const Format& format) override {
    item.position = std::exchange(position_, position_ + item.length);
    const bool in_slot = lent->holds(item);
    commits.push_back({std::move(item), format, std::exchange(restarted_, false), live, in_slot});
    const bool open = !on_commit || on_commit(commits.back());
    if (!keep_slots) commits.back().item.slot.reset();
    return open;
  }

  void skip(std::uint64_t missing) override { position_ += missing; }
  void drop(DropReason reason, std::uint64_t frames) override {
    position_ += frames;
    dropped.at(static_cast<std::size_t>(reason)) += frames;
  }
  bool wants_packets() const override { return records_packets; }
  void tap(const std::shared_ptr<const Packet>& packet) override {
    taps.push_back({packet, commits.size()});
  }
  std::optional<int> gpu() const override { return cuda_index; }
  SourceMeter& meter() override { return *this; }
  MediaIngest& media() override { return *this; }
  void restart() override { restarted_ = true; }
  void set_live() override { live = true; }
  void set_finite() override { live = false; }
  void report(SourceState /*state*/, std::string /*detail*/) override {}
  void set_decoder(std::string name) override { decoder = std::move(name); }
  void set_decoding(Decoding now) override { decoding = now; }
  bool blocks() const override { return always_blocks || !live; }
  void wait_for_room(std::int64_t /*until_ns*/) override {}
  bool owes_snapshot() const override { return false; }
  std::shared_ptr<PictureMemory> picture_memory() const override {
    return pictures ? pictures : std::make_shared<Pictures>(*this);
  }
  void count_copy(std::size_t bytes) override { copied_bytes += bytes; }
  void count_fault(PacketFault fault, std::uint64_t packets) override {
    packet_faults.at(static_cast<std::size_t>(fault)) += packets;
  }

  /// The slots that are out. They may outlive the ingest.
  struct Lent {
    bool holds(const Item& item) {
      const std::scoped_lock lock(mutex);
      return std::ranges::any_of(slots, [&](const Slot* slot) {
        return item.data >= slot->memory.data() &&
               item.data + item.bytes <= slot->memory.data() + slot->memory.size();
      });
    }

    std::mutex mutex;
    std::vector<const Slot*> slots;
  };

  std::size_t max_slot_bytes = std::numeric_limits<std::size_t>::max();
  std::uint32_t block_samples = 0;
  std::optional<int> cuda_index;
  bool always_blocks = false;
  std::shared_ptr<PictureMemory> pictures;  ///< If null, pictures get slots as from `acquire`.
  bool keep_slots = false;
  bool records_packets = false;
  /// Returns false to close the ring.
  std::function<bool(const Commit&)> on_commit;

  std::vector<Commit> commits;
  std::vector<Tap> taps;
  std::shared_ptr<Lent> lent = std::make_shared<Lent>();
  std::atomic<bool> live = false;
  std::atomic<std::size_t> copied_bytes = 0;
  std::array<std::atomic<std::uint64_t>, kPacketFaults> packet_faults{};
  std::string decoder;
  std::atomic<Decoding> decoding = Decoding::none;
  std::array<std::uint64_t, kDropReasons> dropped{};

 private:
  class HeapSlot final : public Slot {
   public:
    HeapSlot(std::shared_ptr<Lent> lent, std::size_t bytes) : lent_(std::move(lent)) {
      memory = {static_cast<std::byte*>(::operator new(bytes, kAlignment)), bytes};
      const std::scoped_lock lock(lent_->mutex);
      lent_->slots.push_back(this);
    }

   private:
    static constexpr std::align_val_t kAlignment{256};

    void recycle() noexcept override {
      {
        const std::scoped_lock lock(lent_->mutex);
        std::erase(lent_->slots, this);
      }
      ::operator delete(memory.data(), kAlignment);
      delete this;
    }

    std::shared_ptr<Lent> lent_;
  };

  class Pictures final : public PictureMemory {
   public:
    explicit Pictures(const FakeIngest& ingest) : ingest_(ingest) {}

    Ref<Slot> lend(std::size_t bytes, bool /*on_device*/) override { return ingest_.lend(bytes); }
    std::shared_ptr<void> reserve(std::size_t /*bytes*/) override { return nullptr; }

   private:
    const FakeIngest& ingest_;
  };

  SourceInfo info_{.stages = CurrentStages({StageInfo{}})};
  std::uint64_t position_ = 0;
  bool restarted_ = false;
};

}  // namespace penstock
