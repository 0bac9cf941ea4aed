#include "plugins/stages/python/printed_text.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "pipeline/api/clock.hpp"

namespace penstock {

PrintedText::PrintedText() {
  std::array<int, 2> ends{-1, -1};
  const bool is_made = pipe2(ends.data(), O_CLOEXEC) == 0;
  reading_.emplace(is_made ? ends[0] : -1, "make a pipe for Python");
  writing_.emplace(ends[1], "make a pipe for Python");
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  thread_ = std::jthread([this] { pass_on(); });
}

void PrintedText::pass_on() const {
  std::array<char, 65536> text;  // All that a pipe holds, so the last read leaves nothing.
  for (bool is_last = false; !is_last;) {
    waiter_.wait(reading_.value(), 60 * kNsPerSecond);
    is_last = stop_.stop_requested();
    const ssize_t bytes = read(reading_.value().get(), text.data(), text.size());
    if (bytes > 0) static_cast<void>(std::fwrite(text.data(), 1, bytes, stderr));
  }
}

}  // namespace penstock
