#include <atomic>
#include <functional>
#include <optional>
#include <thread>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/sinks/mqtt/courier.hpp"
#include "plugins/sinks/mqtt/topic.hpp"
#include "plugins/sinks/record_json.hpp"

namespace penstock {
namespace mqtt {
namespace {

using namespace std::chrono_literals;

/// A broker that has been silent for longer holds nothing back.
constexpr auto kSlowBroker = 2s;
/// A shorter outage does not end a finite run's delivery.
constexpr auto kBriefOutage = 1s;

/// Every record goes through the spool, so `write` needs no broker and the order is always one.
class MqttSink final : public Sink {
 public:
  explicit MqttSink(const Setting& params)
      : options_{.broker = Broker::from(params), .retain = params["retain"].boolean()},
        topic_(params, "topic", {"pipeline", "source", "stage"}),
        status_topic_(params, "status_topic", {"client_id", "sink"}),
        limit_{static_cast<std::size_t>(params["spool_mb"].real() * (1 << 20))} {
    if (params["topic"].text().empty()) throw SettingError("topic", "must not be empty");
  }

  void open(SinkHost& host) override {
    host_ = &host;
    host.set_reachable(false);
    options_.broker.check_files();
    spool_ = Spool::open(host.state_dir(), host.name());
    if (options_.broker.client_id.empty()) options_.broker.client_id = spool_->client_id();
    options_.status_topic = status_topic_.fill({options_.broker.client_id, host.name()});
  }

  void begin() override {
    spool_->set_limit(limit_);
    try_to(&Spool::reserve);
    if (const std::int64_t backlog = spool_->backlog()) {
      log(LogLevel::info, "sink ", host_->name(), ": records in the spool: ", backlog);
      busy_ = true;
    }
    courier_.emplace(options_, *spool_, *host_);
  }

  std::size_t write(std::span<const Record> records) override {
    const std::vector<Message> messages = first_messages(records);
    if (messages.front().bytes() > limit_.message_bytes()) {
      oversized_.add(*host_, 1,
                     concat("one has ", messages.front().payload.size(),
                            " bytes, and the most is a 16th of spool_mb"));
      return 1;
    }
    // A broker that is only slow makes this a slow sink, which costs a file none of its records.
    while (!spool_->append(messages, !is_worth_waiting())) std::this_thread::sleep_for(1ms);
    busy_ = true;
    courier_->wake();
    count_dropped();
    return messages.size();
  }

  void tick() override {
    busy_ = spool_->backlog() > 0 && !has_successor() &&
            (!courier_->is_down() || courier_->silence() < kBriefOutage);
    count_dropped();
    try_to(&Spool::tidy);
  }

  void close() override {
    busy_ = false;
    courier_.reset();
    count_dropped();
    if (const std::int64_t backlog = spool_->backlog(); backlog > 0 && !has_successor()) {
      log(LogLevel::warn, "sink ", host_->name(), ": records left in ", spool_->path(),
          " for the next run: ", backlog);
    }
    std::exchange(spool_, nullptr)->tidy();
  }

  bool is_busy() const override { return busy_; }

 private:
  /// As many as make one change of the spool, and at least one.
  std::vector<Message> first_messages(std::span<const Record> records) const {
    std::vector<Message> messages;
    std::size_t bytes = 0;
    for (const Record& record : records) {
      Message message{topic_.fill({record.source->pipeline, record.source->name, record.stage})};
      append_json(message.payload, record);
      bytes += message.bytes();
      if (bytes > limit_.change_bytes() && !messages.empty()) break;
      messages.push_back(std::move(message));
    }
    return messages;
  }

  /// A reload has opened the sink that takes the spool over, and that waits for this one to close.
  bool has_successor() const { return spool_.use_count() > 1; }

  bool is_worth_waiting() const {
    return !courier_->is_down() && courier_->silence() < kSlowBroker && !has_successor();
  }

  /// For what delivery can do without. If the disk is full, `write` says so.
  void try_to(void (Spool::*chore)()) {
    try {
      std::invoke(chore, spool_);
    } catch (const std::exception& error) {
      log(LogLevel::debug, "sink ", host_->name(), ": ", error.what());
    }
  }

  void count_dropped() {
    const auto [count, cause] = spool_->take_dropped();
    dropped_.add(*host_, count, cause);
  }

  Courier::Options options_;
  const TopicTemplate topic_;
  const TopicTemplate status_topic_;
  const SpoolLimit limit_;
  SinkHost* host_ = nullptr;
  Losses oversized_;
  Losses dropped_;
  std::atomic<bool> busy_ = false;
  std::shared_ptr<Spool> spool_;
  std::optional<Courier> courier_;
};

}  // namespace
}  // namespace mqtt

void add_mqtt(Registry& registry) {
  mqtt::Connection::prepare_libraries();
  std::vector<Param> params = mqtt::broker_params();
  params.insert(
      params.begin() + 1,
      {
          Param::text("topic", "Where records go. It may hold {pipeline}, {source} and {stage}.")
              .preset("penstock/{pipeline}/{source}/{stage}"),
          Param::boolean("retain", "The broker keeps each topic's last record for new subscribers.")
              .preset(false),
          Param::text("status_topic",
                      "Where the sink's state and last will go, or `\"\"` for nowhere. It may hold "
                      "{client_id} and {sink}.")
              .preset("penstock/status/{client_id}"),
          Param::real("spool_mb",
                      "The most disk space, in MiB, for records that the broker has yet to take. "
                      "Beyond it the oldest go.")
              .range(0.25, 1e6)
              .preset(256.0),
      });
  registry.add(SinkType{
      .name = "mqtt",
      .help = "Publishes each record to an MQTT broker, through a spool on disk.",
      .params = std::move(params),
      .make = [](const Setting& checked) { return std::make_unique<mqtt::MqttSink>(checked); },
  });
}

}  // namespace penstock
