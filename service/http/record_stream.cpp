#include "service/http/record_stream.hpp"

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/record_json.hpp"
#include "pipeline/deliver/sink_runner.hpp"
#include "service/http/query.hpp"
#include "service/http/record_query.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kQueueBytes = std::size_t{4} << 20;
constexpr std::size_t kMaxTextBytes = std::size_t{1} << 20;
constexpr auto kWait = 200ms;
/// A proxy gives up on a stream that stays silent.
constexpr std::int64_t kMaxSilenceNs = 10 * kNsPerSecond;

struct Selection {
  RecordQuery records;
  std::int64_t every_ns = 0;
};

Selection selection_of(const Pairs& query) {
  RecordQuery::check_size(query);
  Selection selection;
  for (const auto& [key, value] : query) {
    if (key == "every_s") {
      selection.every_ns = to_ns(number_parameter(key, value, 0.0, 3600.0));
    } else {
      selection.records.add(key, value, "every_s");
    }
  }
  return selection;
}

/// Between the watcher's thread and the connection's.
struct Mail {
  std::atomic<std::uint64_t> offered = 0;  ///< Records that passed the tests.
  std::mutex mutex;
  std::condition_variable filled;
  std::string text;
  std::uint64_t taken = 0;     ///< Of `offered`, those that the watcher has seen...
  std::uint64_t left_out = 0;  ///< ...and of these, the ones for which `text` had no room.
  bool closed = false;
};

/// It never waits for the reader. It encodes for itself, since it may leave most records out.
class Watcher final : public Sink {
 public:
  Watcher(std::shared_ptr<Mail> mail, std::int64_t every_ns)
      : mail_(std::move(mail)), every_ns_(every_ns) {}

  std::size_t write(std::span<const Record> records) override {
    const std::int64_t now_ns = steady_ns();
    for (const Record& record : records) {
      const bool wanted = is_due(record, now_ns);
      const std::lock_guard lock(mail_->mutex);
      ++mail_->taken;
      if (!wanted) continue;
      if (mail_->text.size() >= kMaxTextBytes) {
        ++mail_->left_out;
        continue;
      }
      mail_->text += "data: ";
      append_json(mail_->text, record);
      mail_->text += "\n\n";
    }
    mail_->filled.notify_one();
    return records.size();
  }

  void end_source(const SourceInfo& source) override { due_ns_.erase(source.instance); }

  void close() override {
    const std::lock_guard lock(mail_->mutex);
    mail_->closed = true;
    mail_->filled.notify_one();
  }

 private:
  /// A later record stands in for a measurement, but not for an event.
  bool is_due(const Record& record, std::int64_t now_ns) {
    if (every_ns_ == 0 || record.stage == kHealthStage || record.data["event"]) return true;
    std::int64_t& due_ns = due_ns_[record.source->instance][std::string(record.stage)];
    if (now_ns < due_ns) return false;
    due_ns = now_ns + every_ns_;
    return true;
  }

  const std::shared_ptr<Mail> mail_;
  const std::int64_t every_ns_;
  std::map<std::uint64_t, std::map<std::string, std::int64_t>> due_ns_;  ///< By source and stage.
};

class RecordStream final : public BodyStream {
 public:
  RecordStream(const Control& control, const Selection& selection) : runtime_(control.runtime) {
    const auto accept = [selection, mail = mail_](const Record& record) {
      if (!selection.records.passes(record)) return false;
      ++mail->offered;
      return true;
    };
    watcher_ = runtime_.open_sink({.name = concat("stream ", static_cast<const void*>(this)),
                                   .accept = accept,
                                   .queue_bytes = kQueueBytes,
                                   .is_watcher = true},
                                  std::make_unique<Watcher>(mail_, selection.every_ns));
    runtime_.install_sink(watcher_);
  }
  RecordStream(const RecordStream&) = delete;
  RecordStream& operator=(const RecordStream&) = delete;
  ~RecordStream() override { runtime_.remove_sink(watcher_->name(), true); }

  std::optional<std::string> next() override {
    std::unique_lock lock(mail_->mutex);
    mail_->filled.wait_for(lock, kWait, [this] { return !mail_->text.empty() || mail_->closed; });
    std::string text = std::exchange(mail_->text, {});
    // When the service stops, the watcher closes with no regard for what is in its queue.
    const std::uint64_t lost = mail_->left_out + (mail_->closed ? mail_->offered - mail_->taken
                                                                : watcher_->stats().dropped);
    if (lost > told_lost_) {
      text += concat("event: lost\ndata: {\"records\":", lost - told_lost_, "}\n\n");
      told_lost_ = lost;
    }
    if (text.empty() && mail_->closed) return std::nullopt;
    if (text.empty() && steady_ns() - spoke_ns_ > kMaxSilenceNs) text = ":\n\n";
    if (!text.empty()) spoke_ns_ = steady_ns();
    return text;
  }

 private:
  Runtime& runtime_;
  const std::shared_ptr<Mail> mail_ = std::make_shared<Mail>();
  OpenedSink watcher_;
  std::uint64_t told_lost_ = 0;
  std::int64_t spoke_ns_ = 0;
};

}  // namespace

std::unique_ptr<BodyStream> record_stream(const Control& control, const Pairs& query) {
  return std::make_unique<RecordStream>(control, selection_of(query));
}

}  // namespace penstock
