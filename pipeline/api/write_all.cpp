#include "pipeline/api/write_all.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

namespace penstock {

BytesWritten write_all(int descriptor, std::string_view text) {
  std::size_t done = 0;
  while (done < text.size()) {
    const ssize_t step = ::write(descriptor, text.data() + done, text.size() - done);
    if (step >= 0) {
      done += static_cast<std::size_t>(step);
    } else if (errno == EAGAIN) {  // A pipe may be non-blocking, by us or by whoever started us.
      pollfd room{.fd = descriptor, .events = POLLOUT};
      ::poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return {done, errno};
    }
  }
  return {done, 0};
}

}  // namespace penstock
