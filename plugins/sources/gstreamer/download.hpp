#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>

#include "pipeline/api/quota.hpp"
#include "plugins/sources/gstreamer/bus_errors.hpp"
#include "plugins/sources/gstreamer/inbox.hpp"
#include "plugins/sources/gstreamer/server.hpp"

namespace penstock::gst {

/// The body of one HTTP reply. It has the login, the trust and the messages that a camera has, and
/// one thread at a time uses it.
class Download {
 public:
  /// `input` outlives it. Throws `SourceError`.
  Download(const Input& input, std::string_view media, std::stop_token stop);
  Download(const Download&) = delete;
  Download& operator=(const Download&) = delete;
  ~Download();

  /// Waits for some more of it. Empty at its end, or at a stop. Throws `SourceError`.
  std::string next();
  /// What the reply states, once some of it has come.
  std::optional<std::int64_t> length() const;

 private:
  void check_messages();
  [[noreturn]] void fail(const SourceError& error) const;

  const Input& input_;
  const std::stop_token stop_;
  const Quota threads_{Resource::threads, 2};
  const Quota descriptors_{Resource::descriptors, 3};
  Secrets secrets_;
  const Server server_;
  BusErrors errors_;
  Inbox inbox_;
  Handle<GstElement> pipeline_;
  Handle<GstElement> source_;
  Handle<GstElement> sink_;
  std::int64_t bytes_ = 0;
};

}  // namespace penstock::gst
