#include "plugins/sinks/kafka/producer.hpp"

#include <librdkafka/rdkafka.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <optional>
#include <stdexcept>

#include "pipeline/api/log.hpp"
#include "plugins/sinks/spool/transport.hpp"

namespace penstock::kafka {
namespace {

using namespace std::chrono_literals;
using Settings = std::unique_ptr<rd_kafka_conf_t, decltype(&rd_kafka_conf_destroy)>;
using Report = std::optional<rd_kafka_resp_err_t>;

std::string set(const Settings& settings, const std::string& name, const std::string& value) {
  // The library's own words may quote the value, which may be a secret.
  std::array<char, 512> words{};
  const rd_kafka_conf_res_t result =
      rd_kafka_conf_set(settings.get(), name.c_str(), value.c_str(), words.data(), words.size());
  if (result == RD_KAFKA_CONF_OK) return "";
  return result == RD_KAFKA_CONF_UNKNOWN ? "is no property of librdkafka"
                                         : "has a value that librdkafka does not take";
}

bool blames_message(rd_kafka_resp_err_t error) {
  return error == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
         error == RD_KAFKA_RESP_ERR_INVALID_RECORD ||
         error == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
}

}  // namespace

std::string check_property(const std::string& name, const std::string& value) {
  return set({rd_kafka_conf_new(), rd_kafka_conf_destroy}, name, value);
}

struct Producer::Client {
  Client() = default;
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() {
    if (!handle) return;
    rd_kafka_purge(
        handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT | RD_KAFKA_PURGE_F_NON_BLOCKING);
    rd_kafka_destroy(handle);
  }

  void note_error(int error, std::string_view reason) {
    if (error == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN || error == RD_KAFKA_RESP_ERR__FATAL) {
      trouble = last_cause.empty() ? reason : last_cause;
    } else {
      // Without its times, so that the same cause is logged once.
      last_cause = reason.substr(0, reason.find(" (after "));
    }
  }

  rd_kafka_t* handle = nullptr;
  std::deque<Report> reports;  ///< The library has their addresses.
  std::string last_cause;
  std::string trouble;
};

Producer::Producer(const Cluster& cluster)
    : client_(std::make_unique<Client>()), topic_(cluster.topic) {
  cluster.login.check_files();
  Settings settings(rd_kafka_conf_new(), rd_kafka_conf_destroy);
  for (const auto& [name, value] : cluster.properties()) {
    const std::string complaint = set(settings, name, value);
    if (!complaint.empty()) throw std::runtime_error(concat(name, ' ', complaint));
  }
  // The first two are called within `rd_kafka_poll`, and the last on the library's threads.
  rd_kafka_conf_set_opaque(settings.get(), client_.get());
  rd_kafka_conf_set_dr_msg_cb(settings.get(),
                              [](rd_kafka_t*, const rd_kafka_message_t* message, void*) {
                                *static_cast<Report*>(message->_private) = message->err;
                              });
  rd_kafka_conf_set_error_cb(settings.get(),
                             [](rd_kafka_t*, int error, const char* reason, void* client) {
                               static_cast<Client*>(client)->note_error(error, reason);
                             });
  rd_kafka_conf_set_log_cb(settings.get(), [](const rd_kafka_t*, int, const char*, const char*) {});
  std::array<char, 512> words{};
  client_->handle = rd_kafka_new(RD_KAFKA_PRODUCER, settings.get(), words.data(), words.size());
  if (!client_->handle) throw std::runtime_error(words.data());
  static_cast<void>(
      settings.release());  // NOLINT(bugprone-unused-return-value): the client has it.
}

Producer::~Producer() = default;

Producer::Outcome Producer::send(std::span<const spool::Message> messages,
                                 const std::stop_token& stop) {
  std::deque<Report>& reports = client_->reports;
  reports.clear();
  for (const spool::Message& message : messages) {
    Report& report = reports.emplace_back();
    const rd_kafka_resp_err_t error =
        rd_kafka_producev(client_->handle, RD_KAFKA_VTYPE_TOPIC, topic_.c_str(), RD_KAFKA_VTYPE_KEY,
                          message.topic.data(), message.topic.size(), RD_KAFKA_VTYPE_VALUE,
                          message.payload.data(), message.payload.size(), RD_KAFKA_VTYPE_MSGFLAGS,
                          RD_KAFKA_MSG_F_COPY, RD_KAFKA_VTYPE_OPAQUE, &report, RD_KAFKA_VTYPE_END);
    if (error == RD_KAFKA_RESP_ERR_NO_ERROR) continue;
    report = error;
    break;
  }
  auto deadline = std::chrono::steady_clock::time_point::max();
  while (!std::ranges::all_of(reports, &Report::has_value) && client_->trouble.empty()) {
    const auto now = std::chrono::steady_clock::now();
    if (stop.stop_requested()) deadline = std::min(deadline, now + spool::kFarewell);
    if (now >= deadline) break;
    rd_kafka_poll(client_->handle, 50);
  }
  const bool has_all = std::ranges::all_of(reports, &Report::has_value);
  const auto next = std::ranges::find_if(
      reports, [](const Report& report) { return report != RD_KAFKA_RESP_ERR_NO_ERROR; });
  Outcome outcome{.taken = static_cast<std::size_t>(next - reports.begin())};
  if (next == reports.end()) return outcome;
  const Report& report = *next;
  outcome.failure = report ? rd_kafka_err2str(*report) : client_->trouble;
  outcome.blames_message = has_all && report && blames_message(*report);
  return outcome;
}

bool Producer::has_connected() const {
  char* id = rd_kafka_clusterid(client_->handle, 0);
  const bool is_known = id != nullptr;
  rd_kafka_mem_free(client_->handle, id);
  return is_known;
}

std::string Producer::trouble() {
  rd_kafka_poll(client_->handle, 0);
  return client_->trouble;
}

}  // namespace penstock::kafka
