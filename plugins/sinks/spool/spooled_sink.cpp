#include "plugins/sinks/spool/spooled_sink.hpp"

#include <atomic>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <thread>

#include "pipeline/api/hash.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/record_json.hpp"
#include "pipeline/api/setting_json.hpp"
#include "plugins/sinks/spool/courier.hpp"

namespace penstock::spool {
namespace {

using namespace std::chrono_literals;

/// A receiver that has been silent for longer holds no live source's records back.
constexpr auto kSlowReceiver = 2s;
/// A shorter outage does not end a finite run's delivery.
constexpr auto kBriefOutage = 1s;

/// Every record goes through the spool, so `write` needs no receiver and the order is always one.
class SpooledSink final : public Sink, public WritesFiles {
 public:
  SpooledSink(std::string folder, std::unique_ptr<Transport> transport, SpoolLimit limit,
              std::int64_t purpose)
      : folder_(std::move(folder)),
        transport_(std::move(transport)),
        limit_(limit),
        purpose_(purpose) {}

  void open(SinkHost& host) override {
    host_ = &host;
    host.set_reachable(false);
    transport_->check_files();
    claim_ = Spool::claim_orphans(purpose_);
    try {
      open_spool();
    } catch (const SinkWaits&) {
      return;  // `begin` meets it again, and is called until the disk works.
    }
  }

  void begin() override {
    if (!spool_) open_spool();
    spool_->set_limit(limit_);
    try_to(&Spool::adopt_orphan, purpose_);
    claim_.reset();
    try_to(&Spool::note_purpose, purpose_);
    try_to(&Spool::reserve);
    const std::int64_t backlog = spool_->backlog();
    if (backlog > 0)
      log(LogLevel::info, "sink ", host_->name(), ": records in the spool: ", backlog);
    busy_ = backlog > 0;
    courier_.emplace(*transport_, *spool_, *host_);
  }

  std::size_t write(std::span<const Record> records) override {
    const std::vector<Message> messages = first_messages(records);
    const bool has_files = !records.front().is_live;
    if (messages.front().bytes() > limit_.message_bytes()) {
      oversized_.add(*host_, 1, has_files,
                     concat("one has ", messages.front().payload.size(),
                            " bytes, and the most is a 16th of spool_mb"));
      return 1;
    }
    // A receiver that is only slow makes this a slow sink.
    for (bool waits = is_worth_waiting(); !spool_->append(messages, !waits, has_files);
         waits = is_worth_waiting()) {
      if (!waits) throw SinkWaits(concat("the spool ", spool_->path(), " is full"));
      std::this_thread::sleep_for(1ms);
    }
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
      host_->count_kept(backlog);
    }
    std::exchange(spool_, nullptr)->tidy();
  }

  /// SQLite itself syncs what leaves the log.
  std::vector<std::string> paths_of(const std::string& /*source*/) const override {
    return {spool_path_ + "-wal"};
  }

  bool is_busy() const override { return busy_; }
  bool wants_json() const override { return true; }

 private:
  void open_spool() {
    spool_ = Spool::open(std::filesystem::path(host_->state_dir()) / folder_, host_->name());
    spool_path_ = spool_->path();
    // Or else a run with nothing to read could end before `begin`, and never deliver a backlog.
    busy_ = true;
  }

  /// As many as make one change of the spool, and at least one. If a file's follow live ones, they
  /// are left for the next.
  std::vector<Message> first_messages(std::span<const Record> records) const {
    std::vector<Message> messages;
    std::size_t bytes = 0;
    for (const Record& record : records) {
      if (records.front().is_live && !record.is_live) break;
      Message message{transport_->topic_of(record)};
      append_json(message.payload, record);
      bytes += message.bytes();
      if (bytes > limit_.change_bytes() && !messages.empty()) break;
      messages.push_back(std::move(message));
    }
    return messages;
  }

  /// A reload has opened the sink that takes the spool over, and that waits for this one to close.
  bool has_successor() const { return spool_.use_count() > 1 || Spool::has_claim(purpose_); }

  bool is_worth_waiting() const {
    return !courier_->is_down() && courier_->silence() < kSlowReceiver && !has_successor();
  }

  /// For what delivery can do without. If the disk is full, `write` says so.
  void try_to(auto chore, auto... arguments) {
    try {
      std::invoke(chore, spool_, arguments...);
    } catch (const std::exception& error) {
      log(LogLevel::debug, "sink ", host_->name(), ": ", error.what());
    }
  }

  void count_dropped() {
    const auto [count, has_files, cause] = spool_->take_dropped();
    dropped_.add(*host_, count, has_files, cause);
  }

  const std::string folder_;
  const std::unique_ptr<Transport> transport_;
  const SpoolLimit limit_;
  const std::int64_t purpose_;
  SinkHost* host_ = nullptr;
  Losses oversized_;
  Losses dropped_;
  std::atomic<bool> busy_ = false;
  std::shared_ptr<void> claim_;  ///< From `open` to `begin`.
  std::string spool_path_;
  std::shared_ptr<Spool> spool_;
  std::optional<Courier> courier_;
};

}  // namespace

SinkType spooled_sink_type(const std::string& name, std::string help, std::vector<Param> params,
                           MakeTransport make_transport) {
  params.push_back(
      Param::real("timeout_s", "Connects anew when the receiver owes an answer for this long.")
          .range(0.5, 3600)
          .preset(15.0));
  params.push_back(
      Param::real("spool_mb",
                  "The most disk space, in MiB, for records that the receiver has yet to take. "
                  "Beyond it files wait, and the oldest live records go.")
          .range(0.25, 1e6)
          .preset(256.0));
  const auto make = [name, make_transport = std::move(make_transport)](const Setting& checked) {
    const SpoolLimit limit{static_cast<std::size_t>(checked["spool_mb"].real() * (1 << 20))};
    const auto purpose =
        static_cast<std::int64_t>(hash_bytes(as_json<nlohmann::json>(checked).dump()));
    return std::make_unique<SpooledSink>(name, make_transport(checked), limit, purpose);
  };
  return {.name = name,
          .help = std::move(help),
          .params = std::move(params),
          .make = make,
          .announces = Fields::nothing()};
}

}  // namespace penstock::spool
