#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

// The one policy that says who decodes each source, and how much of it. It is a plain function, and
// knows nothing of threads or decoders.

namespace penstock::media {

enum class Way : std::uint8_t {
  none,      ///< No decoder can take it.
  own,       ///< A session, or a seat in one, for as long as it runs.
  software,  ///< libavcodec.
  shared,    ///< A session for one group at most.
};

enum class Rank : std::uint8_t { low, normal, high };

/// One source.
struct Demand {
  std::optional<int> gpu;  ///< The one whose sessions can take it.
  bool may_use_software = true;
  /// Another decoder can take over at its keyframes. If not, it cannot share and does not move.
  bool can_move = true;
  /// It is decoded only now and then, so it needs no decoder of its own.
  bool is_occasional = false;
  Rank rank = Rank::normal;
  double pixels = 0;
  double group_s = 0;  ///< From one keyframe to the next; 0 if that is not known yet.
  double frame_s = 0;  ///< From one frame to the next; likewise.

  // Sources of one kind that hold as many pictures may sit in one session, up to so many.
  std::uint32_t pictures = 0;
  std::uint32_t most_seats = 1;
  std::array<std::uint64_t, 4> kind{};

  // What all its frames would take. A file takes only what is left over, and so asks for 0.
  double hardware_load = 0;  ///< Of all that GPU's engines, as a fraction.
  double software_load = 0;  ///< In cores.

  // At present. Where nothing speaks against it, it stays.
  Way way = Way::none;
  std::uint32_t seats = 1;
};

struct Capacity {
  double cores = 0;
  std::map<int, std::uint32_t> sessions;       ///< By GPU.
  std::map<int, std::uint32_t> more_sessions;  ///< What can be made once those are taken.
};

struct Placement {
  Way way = Way::none;
  double share = 1;         ///< The part of its load that is certain to be decoded.
  std::uint32_t seats = 1;  ///< Of its session. Each is decoded picture by picture.

  bool operator==(const Placement&) const = default;
};

/// For each source, in this order: a session of its own, or among many sources a seat in one;
/// software, smallest pictures first, while cores allow; whole groups on shared sessions. Where
/// that leaves more load than capacity, each gets its share.
std::vector<Placement> place(std::span<const Demand> demands, const Capacity& capacity);

struct Load {
  double amount = 0;
  Rank rank = Rank::normal;
};

/// The part of each load that fits. All of one rank get the same amount, unless they ask for less,
/// and each rank gets 16 times the amount of the one below. So none starves.
std::vector<double> fair_shares(std::span<const Load> loads, double capacity);

}  // namespace penstock::media
