#include "plugins/sinks/kafka/producer.hpp"
#include "plugins/sinks/spool/batch_size.hpp"
#include "plugins/sinks/spool/courier.hpp"
#include "plugins/sinks/spool/spooled_sink.hpp"

namespace penstock {
namespace kafka {
namespace {

/// Of what is on its way at once.
constexpr std::size_t kMaxRecords = 4000;
constexpr std::size_t kMaxBytes = 900'000;

class Sender final : public spool::Transport {
 public:
  explicit Sender(const Setting& params) : cluster_(Cluster::from(params)) {}

  std::string receiver() const override { return "Kafka at " + cluster_.brokers; }
  void check_files() const override { cluster_.login.check_files(); }
  /// The topic is not spooled, so one that was wrong can be mended.
  std::string topic_of(const Record& record) const override { return record.source->name; }

  void carry(spool::Courier& courier, const std::stop_token& stop) override {
    Producer producer(cluster_);
    while (!stop.stop_requested()) {
      const std::vector<spool::Message> messages =
          courier.wait_for_messages(batch_.count(), kMaxBytes);
      if (const std::string trouble = producer.trouble(); !trouble.empty()) {
        // Brokers close connections that are idle. If they are down, the next one says so.
        if (producer.has_connected()) return;
        throw std::runtime_error(trouble);
      }
      if (messages.empty()) {
        if (producer.has_connected()) courier.note_up();
        continue;
      }
      const auto [taken, failure, blames_message] = producer.send(messages, stop);
      if (taken > 0) {
        courier.spool().settle(messages[taken - 1].number);
        courier.note_up();
      }
      if (taken == messages.size()) {
        batch_.note_taken();
      } else if (!blames_message) {
        if (!failure.empty()) courier.note_down(failure);
        return;
      } else if (messages.size() > 1) {
        batch_.note_refused(messages.size() - taken);
      } else {
        courier.set_aside(messages.front().number, "Kafka says: " + failure);
        courier.spool().settle(messages.front().number);
      }
    }
  }

 private:
  const Cluster cluster_;
  spool::BatchSize batch_{kMaxRecords};
};

}  // namespace
}  // namespace kafka

void add_kafka(Registry& registry) {
  registry.add(spool::spooled_sink_type(
      "kafka", "Sends each record to a Kafka topic, keyed by its source, through a spool on disk.",
      kafka::cluster_params(),
      [](const Setting& checked) { return std::make_unique<kafka::Sender>(checked); }));
}

}  // namespace penstock
