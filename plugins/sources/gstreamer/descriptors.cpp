#include "plugins/sources/gstreamer/descriptors.hpp"

#include <sys/resource.h>

#include <atomic>

#include "pipeline/api/log.hpp"
#include "pipeline/api/source.hpp"

namespace penstock::gst {
namespace {

std::atomic<std::uint64_t> shared_out = 0;

std::uint64_t descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

}  // namespace

DescriptorShare::DescriptorShare(std::uint64_t count) : count_(count) {
  const std::uint64_t limit = descriptor_limit();
  const std::uint64_t for_sources = limit - limit / 4;  // The rest is for sinks, HTTP and the GPU.
  std::uint64_t before = shared_out;
  do {
    if (before + count > for_sources) {
      throw SourceError(SourceState::failed,
                        concat("no room for its ", count, " file descriptors: the limit is ", limit,
                               ", of which sources may take ", for_sources,
                               "; raise it with ulimit -Hn or LimitNOFILE"));
    }
  } while (!shared_out.compare_exchange_weak(before, before + count));
}

DescriptorShare::~DescriptorShare() {
  shared_out -= count_;
}

}  // namespace penstock::gst
