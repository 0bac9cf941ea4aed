#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "service/http/access.hpp"
#include "service/http/message.hpp"
#include "service/http/shared_scrape.hpp"
#include "service/run/control.hpp"

namespace penstock {

/// Finds a request's route, checks that it may use it, and runs it. docs/openapi.yaml lists them.
class Routes {
 public:
  /// Routes that can take long share a number of places with their like.
  enum class Pool : std::uint8_t { status, streams, snapshots, changes, searches, media, none };

  /// `listener` must outlive the routes, and they their replies.
  Routes(Control control, const Listener& listener)
      : control_(std::move(control)), guard_(listener, control_.read_token) {}

  /// Any thread. What a route throws becomes the reply.
  Reply answer(const Request& request);

 private:
  Reply route(const Request& request);
  /// Gives the place back when it is let go. Throws if there is none.
  std::shared_ptr<void> take_place(Pool pool);

  const Control control_;
  Guard guard_;
  SharedScrape scrape_{control_.metrics};
  std::array<std::atomic<int>, static_cast<std::size_t>(Pool::none)> taken_{};
};

}  // namespace penstock
