#pragma once

#include <cstdint>

namespace penstock::gst {

/// A playback's share of the process's file descriptors. GLib ends the process when it cannot get
/// one, so a source that might not fit must not start.
class DescriptorShare {
 public:
  /// Throws `SourceError`, with the numbers.
  explicit DescriptorShare(std::uint64_t count);
  DescriptorShare(const DescriptorShare&) = delete;
  DescriptorShare& operator=(const DescriptorShare&) = delete;
  ~DescriptorShare();

 private:
  std::uint64_t count_;
};

}  // namespace penstock::gst
