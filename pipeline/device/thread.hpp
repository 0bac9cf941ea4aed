#pragma once

#include <pthread.h>

#include <cstddef>

namespace penstock {

/// For `top` and debuggers. At most 15 characters.
inline void name_this_thread(const char* name) {
  pthread_setname_np(pthread_self(), name);
}

/// One turn of a polling loop: leaves the core's resources to its other hardware thread.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Fetches lines that another core wrote last and this one is about to. Between the cores of a
/// server that takes some 100 ns, which is otherwise spent waiting.
inline void claim_lines(const void* memory, std::size_t bytes = 1) {
  for (std::size_t offset = 0; offset < bytes; offset += 64) {
#if defined(__x86_64__)
    asm volatile("prefetchw (%0,%1)" : : "r"(memory), "r"(offset));
#else
    __builtin_prefetch(static_cast<const char*>(memory) + offset, 1);
#endif
  }
}

}  // namespace penstock
