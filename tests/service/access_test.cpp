#include "service/http/access.hpp"

#include <gtest/gtest.h>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

TEST(Guard, ACookieOutlastsItsMaxAgeAndLapsesWithinTenMinutes) {
  const Listener listener({"127.0.0.1", 0});
  Guard guard(listener, [] { return "made"; });
  const auto cookie_at = [&](std::int64_t time_s) {
    const Request request{.host = "localhost", .authorization = "Bearer made"};
    const std::string header =
        guard.admit(Access::renew, request, "", time_s * kNsPerSecond).at(0).second;
    const std::size_t start = header.find('=') + 1;
    return Request{.host = "localhost",
                   .cookies = {{"penstock-80", header.substr(start, header.find(';') - start)}}};
  };
  const auto read_at = [&](std::int64_t time_s, const Request& request) {
    guard.admit(Access::read, request, "", time_s * kNsPerSecond);
  };
  const Request first = cookie_at(0);
  const Request late = cookie_at(299);
  const Request next = cookie_at(301);
  EXPECT_NO_THROW(read_at(599, late));
  EXPECT_THROW(read_at(600, first), Refusal);
  EXPECT_NO_THROW(read_at(601, next));
  EXPECT_THROW(read_at(901, next), Refusal);
}

}  // namespace
}  // namespace penstock
