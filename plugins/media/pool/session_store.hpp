#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "plugins/media/decoders/gpu_decoders.hpp"

namespace penstock::media {

/// A session that has served one stream is likely to fit another of the same kind.
struct SessionKind {
  Codec codec = Codec::h264;
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  std::uint64_t surfaces = 0;  ///< As in `HeldPictures`.
  Seating seating;

  bool operator==(const SessionKind&) const = default;
};

/// Owns one GPU's NVDEC sessions, and lends their seats. Its owner locks it.
class SessionStore {
  struct Entry {
    std::unique_ptr<Session> session;
    SessionKind kind;
    std::uint32_t taken = 0;  ///< A mask of seats.
    bool is_closed = false;   ///< It takes no more streams, and those that it has must leave.
    bool is_spoiled = false;  ///< It may hold a session of the driver's or none, so it is not kept.
    std::int64_t idle_since_ns = 0;
  };

 public:
  /// A seat that has been lent.
  struct Ticket {
    std::list<Entry>::iterator entry;
    std::uint32_t seat = 0;
    /// The driver has yet to make the session, or to make it anew. `note_made` follows.
    bool is_new = false;

    const SessionKind& kind() const { return entry->kind; }
    bool must_leave() const { return entry->is_closed; }
    std::unique_ptr<Decoder> make_decoder() const {
      return entry->session->make_decoder(entry->kind.seating, seat);
    }
  };

  /// `decoders` outlives it.
  SessionStore(const GpuDecoders& decoders, std::uint32_t limit)
      : decoders_(decoders), limit_(limit) {}

  /// A seat in the fullest session of that kind; but not in an idle one, if it `spares_idle` and
  /// may make more. Nothing if there is none for now.
  std::optional<Ticket> lend(const SessionKind& kind, bool spares_idle);
  void note_made(Ticket& ticket) { being_made_ -= std::exchange(ticket.is_new, false) ? 1 : 0; }
  /// After the seat's decoder has been destroyed.
  void give_back(Ticket ticket, bool is_spoiled, std::int64_t now_ns);
  /// So many sessions are wanted. If there is no other way to get them, it closes those whose
  /// streams would find seats in the others.
  void make_room(std::uint32_t wanted, std::int64_t now_ns);
  /// The GPU or its budget had no room for a session. For a while there are no more than now.
  void note_refusal(std::int64_t now_ns);
  /// Those that are spoiled or have long been idle, for the caller to destroy outside its lock.
  std::vector<std::unique_ptr<Session>> take_unused(std::int64_t now_ns);

  std::uint32_t limit(std::int64_t now_ns) const;
  /// Those that sources can count on soon. The driver makes only 15 to 30 a second, so beyond a few
  /// they are for the `patient_sources`, which have a decoder meanwhile or can wait. An idle one
  /// counts only if its kind is `wanted`.
  std::uint32_t within_reach(std::span<const SessionKind> wanted, std::uint32_t patient_sources,
                             std::int64_t now_ns) const;
  std::uint32_t lent() const { return static_cast<std::uint32_t>(lent_.size()); }
  std::uint32_t idle() const { return static_cast<std::uint32_t>(idle_.size()); }
  bool is_making() const { return being_made_ > 0; }

 private:
  const GpuDecoders& decoders_;
  const std::uint32_t limit_;
  std::uint32_t room_ = 0;  ///< The limit until `room_until_ns_`.
  std::int64_t room_until_ns_ = 0;
  std::list<Entry> lent_;
  std::list<Entry> idle_;  ///< The latest first.
  std::vector<std::unique_ptr<Session>> spoiled_;
  std::uint32_t being_made_ = 0;
};

}  // namespace penstock::media
