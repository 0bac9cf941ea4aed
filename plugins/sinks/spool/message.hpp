#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace penstock::spool {

struct Message {
  /// About what it takes in the spool.
  std::size_t bytes() const { return topic.size() + payload.size() + 24; }

  std::string topic;  ///< Or whatever else its transport sends it under, such as a key.
  std::string payload;
  std::int64_t number = 0;  ///< Its place in the spool, from 1. A status message has none.
  bool is_garbled = false;  ///< The disk gave back something else than it was given.
};

}  // namespace penstock::spool
