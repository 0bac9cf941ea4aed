#pragma once

#include <optional>
#include <stop_token>
#include <thread>

#include "plugins/sources/descriptor.hpp"

namespace penstock {

/// A pipe for what another process prints. A thread passes that on to `stderr`, which the service
/// queues, so the process never waits for the log's reader.
class PrintedText {
 public:
  PrintedText();
  PrintedText(const PrintedText&) = delete;
  PrintedText& operator=(const PrintedText&) = delete;
  /// What has been printed by now is still passed on.
  ~PrintedText() { stop_.request_stop(); }

  int writing_end() const { return writing_.value().get(); }

 private:
  void pass_on() const;

  std::optional<Descriptor> reading_;
  std::optional<Descriptor> writing_;
  std::stop_source stop_;
  const Waiter waiter_{stop_.get_token()};
  std::jthread thread_;
};

}  // namespace penstock
