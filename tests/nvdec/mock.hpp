#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

// What a test sees of the mock driver. It has one GPU, whose memory is the host's.

namespace penstock::mock {

/// Every byte of every decoded picture.
inline constexpr std::uint8_t kDecodedByte = 77;

extern std::atomic<int> contexts_made;
extern std::atomic<int> frames_allocated;  ///< And not yet freed.
extern std::atomic<std::thread::id> last_to_free;
extern std::atomic<bool> refuses_decoders;
/// Making a stream or a decoder waits so long, as it does behind many others.
extern std::atomic<int> busy_ms;

}  // namespace penstock::mock
