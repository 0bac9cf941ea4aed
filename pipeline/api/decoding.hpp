#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/item.hpp"

// What the video decoders, the runtime and the service know of one another.

namespace penstock {

/// How a source's frames are decoded at present.
enum class Decoding : std::uint8_t {
  none,      ///< They come raw, or nothing needs their pictures.
  own,       ///< By the GPU, as they arrive.
  software,  ///< By the CPU, as they arrive.
  shared,    ///< By the GPU, in whole groups, on sessions that sources take turns at.
  thinned,   ///< Decoding is short, and only the source's share of them is decoded.
};

std::string_view name_of(Decoding decoding);

/// The memory of the decoded pictures of all the sources on one device. Sharing it means that a
/// source holds none while it waits. Any thread may use it.
class PictureMemory {
 public:
  virtual ~PictureMemory() = default;

  /// Lends GPU memory, or else pinned memory. Past the budget it throws, with the numbers.
  virtual Ref<Slot> lend(std::size_t bytes, bool on_device) = 0;

  /// Counts GPU memory that the driver holds for a decoder against the budget, for as long as the
  /// result lives. It throws, with the numbers, if that would leave too little for pictures.
  virtual std::shared_ptr<void> reserve(std::size_t bytes) = 0;
};

/// One that is not set is chosen for the machine.
struct DecoderLimits {
  std::optional<std::uint32_t> sessions;  ///< Of NVDEC, on each GPU.
  std::optional<std::uint32_t> cores;     ///< For software.
};

/// Of one kind of decoder on one device.
struct DecoderStats {
  std::string device;
  std::string decoder;  ///< `software`, `nvdec` or `nvjpeg`.
  std::uint32_t threads = 0;
  double load_ratio = 0;  ///< What its live sources ask, over what it can do.
  std::uint64_t frames = 0;
  double busy_s = 0;  ///< Summed over its threads.
  bool has_sessions = false;
  std::uint32_t lent_sessions = 0;
  std::uint32_t idle_sessions = 0;
  std::uint32_t session_limit = 0;
};

/// The process's video decoders, as the service sees them. Any thread may call these.
class Decoders {
 public:
  virtual ~Decoders() = default;

  /// Before the first source runs.
  virtual void set_limits(const DecoderLimits& limits) = 0;
  /// For each kind that has been used.
  virtual std::vector<DecoderStats> stats() const = 0;
};

}  // namespace penstock
