#include "plugins/sinks/mqtt/publisher.hpp"
#include "plugins/sinks/spool/spooled_sink.hpp"

namespace penstock {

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
      });
  registry.add(spool::spooled_sink_type(
      "mqtt", "Publishes each record to an MQTT broker, through a spool on disk.",
      std::move(params),
      [](const Setting& checked) { return std::make_unique<mqtt::Publisher>(checked); }));
}

}  // namespace penstock
