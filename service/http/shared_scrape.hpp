#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

namespace penstock {

/// Makes one scrape at a time, for all who asked before it began. `/metrics` may be open to all, so
/// however many do, they take one core, and none gets figures from before its request.
class SharedScrape {
 public:
  explicit SharedScrape(std::function<std::string()> make) : make_(std::move(make)) {}

  /// Any thread.
  std::string operator()() {
    const std::uint64_t too_old = begun_;
    const std::lock_guard lock(mutex_);
    if (finished_ <= too_old) {
      const std::uint64_t number = ++begun_;
      text_ = make_();
      finished_ = number;
    }
    return text_;
  }

 private:
  const std::function<std::string()> make_;
  std::atomic<std::uint64_t> begun_ = 0;
  std::mutex mutex_;
  std::uint64_t finished_ = 0;  ///< The number of the scrape in `text_`.
  std::string text_;
};

}  // namespace penstock
