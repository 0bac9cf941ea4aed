#pragma once

#include <cstdint>

namespace penstock {

enum class Resource : std::uint8_t { threads, descriptors };

/// A share of the threads or file descriptors that the process may have. GLib ends the process when
/// it cannot get either, so whatever might not fit takes its share before it starts. Part of each
/// limit is kept back for HTTP, the sinks and the driver. Any thread may make or destroy one.
class Quota {
 public:
  enum class For : std::uint8_t {
    one_source,
    /// Such as a pool that every source needs. It may use half of what is kept back, so that the
    /// sources which came first cannot shut it out.
    all_sources,
  };

  /// Throws `SourceError`, as `failed`, with the numbers and the remedy.
  Quota(Resource resource, std::uint64_t count, For user = For::one_source);
  Quota(Quota&& other) noexcept;
  Quota& operator=(Quota&& other) noexcept;
  ~Quota();

 private:
  Resource resource_;
  std::uint64_t count_;
};

struct QuotaUse {
  std::uint64_t used = 0;
  std::uint64_t limit = 0;  ///< What sources may take in all. For threads, it varies with others.
};

QuotaUse quota_use(Resource resource);

/// The settings that raise the limit, for a message.
const char* remedy_for(Resource resource);

}  // namespace penstock
