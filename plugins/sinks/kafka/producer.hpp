#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "plugins/sinks/kafka/cluster.hpp"
#include "plugins/sinks/spool/message.hpp"

namespace penstock::kafka {

/// Why librdkafka does not take a property, without its value. Empty if it does.
std::string check_property(const std::string& name, const std::string& value);

/// One client of a cluster, for one thread. It is made anew after a failure that blames no message,
/// so that nothing is
/// left in the library to be sent beside the spool's own copies.
class Producer {
 public:
  struct Outcome {
    std::size_t taken = 0;  ///< From the first on.
    /// Why the next was not. Empty if all were, or if it was told to stop.
    std::string failure;
    bool blames_message = false;  ///< That one, or another of the library's batch with it.
  };

  /// Throws if the library refuses the properties.
  explicit Producer(const Cluster& cluster);
  Producer(const Producer&) = delete;
  Producer& operator=(const Producer&) = delete;
  ~Producer();

  /// Each with its `topic` as its key. It waits for the answers.
  Outcome send(std::span<const spool::Message> messages, const std::stop_token& stop);
  /// Whether a broker has answered, since it was made.
  bool has_connected() const;
  /// Why no broker can be used now. Empty if one may be.
  std::string trouble();

 private:
  struct Client;

  std::unique_ptr<Client> client_;
  std::string topic_;
};

}  // namespace penstock::kafka
