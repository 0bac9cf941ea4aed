#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "plugins/media/decoders/gpu_decoders.hpp"

namespace penstock::media {

/// Whether a session that has served one is likely to fit the other.
inline bool is_alike(const Coding& a, const Coding& b) {
  return a.codec == b.codec && a.width == b.width && a.height == b.height;
}

/// Owns the count of one GPU's NVDEC sessions, and keeps those that are idle. Its owner locks it.
class SessionStore {
 public:
  struct Lent {
    std::unique_ptr<Decoder> decoder;  ///< Null if there is none for now.
    /// The driver has yet to make it, or to make it anew. `note_made` follows.
    bool is_new = false;
  };

  /// `decoders` outlives it.
  SessionStore(const GpuDecoders& decoders, std::uint32_t limit)
      : decoders_(decoders), limit_(limit) {}

  /// One that has served such a stream, if there is one; unless it `spares_idle` and may make more.
  Lent lend(const Coding& coding, bool spares_idle);
  /// Whether `lend` would give one without making another stream's anew.
  bool has_one_for(const Coding& coding) const;
  void note_made() { --being_made_; }
  /// `coding` is what it served last. Null stands for one that has been destroyed.
  void give_back(std::unique_ptr<Decoder> decoder, const Coding& coding, std::int64_t now_ns);
  /// The GPU or its budget had no room for a session. For a while there are no more than now.
  void note_refusal(std::int64_t now_ns);
  /// Those that have long been idle, for the caller to destroy outside its lock.
  std::vector<std::unique_ptr<Decoder>> take_unused(std::int64_t now_ns);

  std::uint32_t limit(std::int64_t now_ns) const;
  /// Those that sources can count on soon. The driver makes only some 15 a second, so beyond a few
  /// they are for the `patient_sources`, which have a decoder meanwhile or can wait.
  std::uint32_t within_reach(std::uint32_t patient_sources, std::int64_t now_ns) const;
  std::uint32_t lent() const { return lent_; }
  std::uint32_t idle() const { return static_cast<std::uint32_t>(idle_.size()); }
  bool is_making() const { return being_made_ > 0; }

 private:
  struct Idle {
    std::unique_ptr<Decoder> decoder;
    Coding coding;
    std::int64_t since_ns = 0;
  };

  bool is_full() const;

  const GpuDecoders& decoders_;
  const std::uint32_t limit_;
  std::uint32_t room_ = 0;  ///< The limit until `room_until_ns_`.
  std::int64_t room_until_ns_ = 0;
  std::list<Idle> idle_;  ///< The latest first.
  std::uint32_t lent_ = 0;
  std::uint32_t being_made_ = 0;
};

}  // namespace penstock::media
