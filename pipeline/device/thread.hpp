#pragma once

#include <pthread.h>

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

}  // namespace penstock
