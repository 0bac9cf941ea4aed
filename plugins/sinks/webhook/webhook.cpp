#include <algorithm>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sinks/spool/batch_size.hpp"
#include "plugins/sinks/spool/courier.hpp"
#include "plugins/sinks/spool/spooled_sink.hpp"
#include "plugins/sinks/webhook/client.hpp"

namespace penstock {
namespace webhook {
namespace {

using namespace std::chrono_literals;

/// Of one request. Common servers take 100 KB as they come.
constexpr std::size_t kMaxRecords = 1000;
constexpr std::size_t kMaxBytes = 96'000;
constexpr auto kLongestRetryAfter = 60s;
/// In one search for a record that the server takes.
constexpr int kMostTrials = 100;

/// Whether it is about what was sent, and not about the sender or the moment.
bool blames_body(long status) {
  return status == 400 || status == 413 || status == 422;
}

std::string array_of(std::span<const spool::Message> messages) {
  std::string json;
  for (const spool::Message& message : messages)
    (json += json.empty() ? '[' : ',') += message.payload;
  return json += ']';
}

/// One request at a time keeps the order. A server that refuses everything is at fault itself, so
/// a record is set aside only if the server has taken a later one.
class Poster final : public spool::Transport {
 public:
  explicit Poster(const Setting& params) : endpoint_(Endpoint::from(params)) {}

  std::string receiver() const override { return "server " + endpoint_.server; }
  void check_files() const override { endpoint_.login.check_files(); }

  void carry(spool::Courier& courier, const std::stop_token& stop) override {
    Client client(endpoint_);
    while (!stop.stop_requested()) {
      std::vector<spool::Message> messages = courier.wait_for_messages(batch_.count(), kMaxBytes);
      if (messages.empty()) {
        courier.note_up();
        continue;
      }
      const auto taken = std::ranges::find(messages, taken_ahead_, &spool::Message::number);
      if (taken == messages.begin()) {
        courier.spool().settle(taken_ahead_);
        continue;
      }
      messages.erase(taken, messages.end());
      const std::optional<Client::Answer> answer = client.post(array_of(messages), stop);
      if (!answer) return;
      const std::string said = concat("it answers ", answer->status);
      if (answer->status / 100 == 2) {
        batch_.note_taken();
        tried_ = 0;  // It may now take those that it refused while it refused all.
      } else if (!blames_body(answer->status)) {
        courier.note_down(answer->status / 100 == 3 ? said + "; set uri to where it leads" : said);
        sleep_unless(stop, std::min(answer->retry_after, kLongestRetryAfter));
        return;
      } else if (messages.size() > 1) {
        batch_.note_refused(messages.size());
        continue;
      } else if (messages.front().number > taken_ahead_) {
        if (try_later_ones(client, courier.spool(), messages.front().number, stop)) continue;
        if (!stop.stop_requested())
          courier.note_down(said + " to a record, and has taken none since");
        return;
      } else {
        courier.set_aside(messages.front().number,
                          "the server answers one with " + std::to_string(answer->status));
      }
      courier.spool().settle(messages.back().number);
      courier.note_up();
    }
  }

 private:
  /// Sends those behind `refused` that it has not tried yet, one by one. Returns whether one
  /// passed.
  bool try_later_ones(Client& client, spool::Spool& spool, std::int64_t refused,
                      const std::stop_token& stop) {
    tried_ = std::max(tried_, refused);
    for (int trial = 0; trial < kMostTrials; ++trial) {
      const std::optional<spool::Message> later = spool.peek(tried_ + 1);
      if (!later) return false;
      if (!later->is_garbled) {
        const std::optional<Client::Answer> answer = client.post(array_of({&*later, 1}), stop);
        if (answer && answer->status / 100 == 2) {
          tried_ = taken_ahead_ = later->number;
          return true;
        }
        if (!answer || !blames_body(answer->status)) return false;
      }
      ++tried_;
    }
    return false;
  }

  const Endpoint endpoint_;
  // Numbers in the spool.
  std::int64_t tried_ = 0;
  std::int64_t taken_ahead_ = 0;
  spool::BatchSize batch_{kMaxRecords};
};

}  // namespace
}  // namespace webhook

void add_webhook(Registry& registry) {
  webhook::Client::prepare_library();
  std::vector<Param> params = spool::login_params();
  params.insert(params.begin(),
                {Param::text("uri", "`http://HOST/PATH`, or `https://HOST/PATH` for TLS.")
                     .required()
                     .secret(),
                 Param::map("headers", "Further headers of each request, such as `Authorization`.",
                            Param::text("", "").secret())
                     .secret()});
  registry.add(spool::spooled_sink_type(
      "webhook", "Posts records to an HTTP server as JSON arrays, through a spool on disk.",
      std::move(params),
      [](const Setting& checked) { return std::make_unique<webhook::Poster>(checked); }));
}

}  // namespace penstock
