#include "plugins/sinks/mqtt/publisher.hpp"

#include <algorithm>
#include <future>
#include <nlohmann/json.hpp>

#include "pipeline/api/log.hpp"

namespace penstock::mqtt {
namespace {

using namespace std::chrono_literals;

constexpr auto kTurn = spool::Courier::kTurn;
/// What the library may hold. It keeps no more of that on the wire than the broker allows.
constexpr std::size_t kWindow = 128;
constexpr std::size_t kWindowBytes = 1 << 20;
constexpr int kMostHangUps = 4;
/// Stands for the number of a message that is sent out of turn.
constexpr std::int64_t kTrial = -1;

}  // namespace

Publisher::Publisher(const Setting& params)
    : broker_(Broker::from(params)),
      retain_(params["retain"].boolean()),
      topic_(params, "topic", {"pipeline", "source", "stage"}),
      status_template_(params, "status_topic", {"client_id", "sink"}) {
  if (params["topic"].text().empty()) throw SettingError("topic", "must not be empty");
}

std::string Publisher::topic_of(const Record& record) const {
  return topic_.fill({record.source->pipeline, record.source->name, record.stage});
}

void Publisher::carry(spool::Courier& courier, const std::stop_token& stop) {
  courier_ = &courier;
  if (broker_.client_id.empty()) broker_.client_id = courier.spool().client_id();
  status_topic_ = status_template_.fill({broker_.client_id, courier.sink_name()});
  has_trial_passed_ = false;
  if (const auto connection = dial(stop)) deliver(*connection, stop);
}

// Nothing interrupts a name's look-up, so it has a thread that can be left behind.
std::unique_ptr<Connection> Publisher::dial(const std::stop_token& stop) {
  std::packaged_task task([broker = broker_, will = status("offline")] {
    return std::make_unique<Connection>(broker, will);
  });
  auto connection = task.get_future();
  std::thread(std::move(task)).detach();
  for (const auto start = Clock::now(); connection.wait_for(kTurn) != std::future_status::ready;) {
    if (stop.stop_requested()) return nullptr;
    if (is_overdue(start)) courier_->note_down("it does not answer");
  }
  return connection.get();
}

void Publisher::deliver(Connection& connection, const std::stop_token& stop) {
  const auto exchange = [&](Clock::time_point owed_since) {
    if (is_overdue(owed_since)) throw std::runtime_error("it does not answer");
    connection.exchange(courier_->bell(), kTurn);
    courier_->clear_bell();
  };
  for (const auto start = Clock::now(); !connection.is_accepted(); exchange(start)) {
    if (stop.stop_requested()) return;
  }
  if (!status_topic_.empty()) connection.send(status("online"), true);
  try {
    for (auto owed_since = Clock::now(); !stop.stop_requested();) {
      const bool was_idle = connection.unanswered() == 0;
      send_more(connection);
      if (connection.unanswered() == 0) note_up();
      if (take_answers(connection)) {
        owed_since = Clock::now();
        continue;
      }
      if (was_idle) owed_since = Clock::now();
      exchange(owed_since);
    }
    take_leave(connection);
  } catch (const HungUp& end) {
    take_answers(connection);  // Those that came with the failure.
    note_hang_up(connection, end);
    throw;
  } catch (const std::exception&) {
    take_answers(connection);
    // A person may mend that by another `topic`, too.
    if (connection.is_topic_denied() && connection.unanswered() > 0) {
      readdress_until_ = connection.first_unanswered() + courier_->spool().backlog();
    }
    // What follows a message that is turned away would otherwise be repeated with every try.
    if (connection.unanswered() > 0)
      singly_until_ = std::max(singly_until_, connection.first_unanswered());
    hang_ups_ = 0;
    throw;
  }
}

void Publisher::send_more(Connection& connection) {
  const bool is_wary = answered_ < singly_until_;
  if (is_wary && connection.unanswered() > 0) return;
  if (hang_ups_ == kMostHangUps && !has_trial_passed_ && send_trial(connection)) return;
  // Half a window at a time, since every read of the spool has a fixed cost.
  if (connection.unanswered() > kWindow / 2 || connection.unanswered_bytes() > kWindowBytes / 2) {
    return;
  }
  for (Message& message : courier_->spool().lend(is_wary ? 1 : kWindow / 2, kWindowBytes / 2)) {
    if (message.number <= readdress_until_) readdress(message);
    connection.send(message, retain_);
  }
}

void Publisher::readdress(Message& message) const {
  const auto record = nlohmann::json::parse(message.payload, nullptr, false);
  if (message.is_garbled || !record.is_object()) return;
  message.topic = topic_.fill(
      {record.value("pipeline", ""), record.value("source", ""), record.value("stage", "")});
}

bool Publisher::send_trial(Connection& connection) {
  std::optional<Message> message = courier_->spool().peek(trial_);
  if (!message || trial_ <= suspect_) message = courier_->spool().peek(trial_ = suspect_ + 1);
  if (!message) return false;
  message->number = kTrial;
  connection.send(*message, false);
  return true;
}

bool Publisher::take_answers(Connection& connection) {
  const std::size_t before = connection.unanswered();
  std::int64_t last = 0;
  while (const auto answer = connection.take_answer()) {
    last = std::max(last, answer->number);
    if (answer->number == kTrial) {
      has_trial_passed_ = answer->refusal.empty();
      if (!has_trial_passed_) {
        ++trial_;
        --hang_ups_;
      }
      continue;
    }
    if (answer->refusal.empty()) continue;
    if (answer->number > 0) {
      courier_->set_aside(answer->number, answer->refusal);
    } else {
      log(LogLevel::warn, "sink ", courier_->sink_name(), ": cannot publish its status on ",
          status_topic_, ": ", answer->refusal);
    }
  }
  if (last > 0) {
    courier_->spool().settle(answered_ = last);
    hang_ups_ = 0;
    has_trial_passed_ = false;
    note_up();
  }
  return connection.unanswered() < before;
}

void Publisher::note_hang_up(const Connection& connection, const HungUp& end) {
  const std::int64_t number = connection.unanswered() > 0 ? connection.last_sent() : 0;
  if (number == 0) return;
  if (number == kTrial) {
    // Several in a row may be at fault, so it looks further ahead, after the suspect's next turn.
    trial_ += trial_ - suspect_;
    --hang_ups_;
    return;
  }
  singly_until_ = std::max(singly_until_, number);
  if (connection.unanswered() > 1) {
    hang_ups_ = 0;
  } else if (has_trial_passed_ && number == suspect_) {
    courier_->set_aside(number, concat("one fails each time it is sent: ", end.what()));
    courier_->spool().settle(answered_ = number);
    hang_ups_ = 0;
    courier_->hurry();
  } else {
    hang_ups_ = std::min(hang_ups_ + 1, kMostHangUps);
    suspect_ = number;
  }
}

void Publisher::take_leave(Connection& connection) {
  if (!status_topic_.empty()) connection.send(status("offline"), true);
  const auto deadline = Clock::now() + spool::kFarewell;
  for (take_answers(connection); connection.unanswered() > 0; take_answers(connection)) {
    if (Clock::now() > deadline) return;  // The will says it instead.
    connection.exchange(-1, 10ms);
  }
  connection.disconnect();
}

Message Publisher::status(const char* state) const {
  return {status_topic_, concat(R"({"state":")", state, R"("})")};
}

bool Publisher::is_overdue(Clock::time_point since) const {
  return Clock::now() - since > std::chrono::duration<double>(broker_.timeout_s);
}

void Publisher::note_up() {
  courier_->note_up(" as " + broker_.client_id);
}

}  // namespace penstock::mqtt
