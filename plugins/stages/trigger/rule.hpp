#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "pipeline/api/stage.hpp"
#include "plugins/field_path.hpp"

namespace penstock {

/// When a record was.
struct Moment {
  std::int64_t pts_ns = 0;
  std::int64_t data_ns = 0;  ///< The same, less the time that had no data.
};

/// Starts one source's alarm records, whose `pts` must not go back although the records that they
/// come from have times of their own.
class AlarmLog {
 public:
  /// Before each use. `item_ns` is the `pts` that a plain record would have.
  AlarmLog& open(Emitter& emit, std::optional<std::int64_t> item_ns = std::nullopt) {
    emit_ = &emit;
    item_ns_ = item_ns.value_or(item_ns_);
    return *this;
  }

  DataWriter& record_at(std::int64_t pts_ns) {
    latest_ns_ = std::max(latest_ns_, pts_ns);
    return emit_->record_at(latest_ns_);
  }

  DataWriter& record() {
    if (latest_ns_ > item_ns_) return record_at(latest_ns_);
    latest_ns_ = item_ns_;
    return emit_->record();
  }

 private:
  Emitter* emit_ = nullptr;
  std::int64_t item_ns_ = 0;
  std::int64_t latest_ns_ = 0;
};

/// One rule of `trigger`, for one source.
class Rule {
 public:
  explicit Rule(const Setting& rule);

  void read(Value record, Moment now, FieldFinder& finder, AlarmLog& out);

  /// After an item's records. A reload may have taken a path away, such as a band's, which shows in
  /// the first item that has the field again.
  void end_item(AlarmLog& out);

  /// Goes on with the alarms of `old`, if that is the same rule but for its numbers.
  bool take_over(Rule& old);

  bool has_alarms() const { return !alarms_.empty(); }

  /// A zone has records only when it changes, so its values hold in between.
  void pass_time(Moment now, AlarmLog& out);

  void end_all(std::string_view reason, AlarmLog& out);

  /// At a source's end.
  void warn_if_never_settled(const std::string& source) const;

  /// Once at most.
  void warn_if_lost(const std::string& source, std::uint64_t after_records);

 private:
  /// A record's number, which keeps its width so that 0.1f is 0.1 to a rule and to a sink alike.
  struct Level {
    bool exceeds(double limit, double sign) const {
      return sign * value > sign * (is_narrow ? static_cast<float>(limit) : limit);
    }

    double value = 0;
    bool is_narrow = false;
  };

  /// A zone, which is empty for records that have none, and a path.
  using Place = std::tuple<std::string, std::string>;

  /// Of a path that is past the limit, or has been and is not clear yet.
  struct Alarm {
    std::int64_t since_ns = 0;  ///< A `Moment::data_ns`.
    std::int64_t seen_ns = 0;   ///< That of the last record that had the path.
    std::uint64_t record = 0;   ///< That record.
    Level level;
    std::int64_t held = 0;  ///< Its channel's, in the last record that would have cleared it.
    bool is_active = false;
  };

  /// `record` is the one that has the field.
  void update(std::string_view zone, const Field& field, Value record, Moment now, AlarmLog& out);
  /// For a value that is back. Returns the reason, or nothing if the next record must tell.
  std::optional<std::string_view> why_over(Alarm& alarm, Value channel) const;
  /// Ends the alarms for which `is_gone` holds, since no record will clear them.
  template <class Test>
  void remove_alarms(Test is_gone, AlarmLog& out);
  void start_if_due(const Place& place, Alarm& alarm, Moment now, AlarmLog& out) const;
  void report(std::string_view event, const Place& place, Level level, std::string_view reason,
              DataWriter& data) const;

  std::string name_;
  std::string field_;
  std::string zone_;
  std::string_view side_;
  double sign_;
  double limit_;
  double clear_at_;
  std::int64_t for_ns_;

  std::map<Place, Alarm, std::less<>> alarms_;
  std::optional<std::uint64_t> changed_at_record_;  ///< By a reload, since it last found its field.
  bool has_found_field_ = false;                    ///< In the item at hand.
  std::uint64_t records_ = 0;
  bool is_found_ = false;
  bool has_judged_ = false;   ///< It has had a value that no filter's settling could explain.
  bool has_doubted_ = false;  ///< It has passed over one that was past the limit.
};

}  // namespace penstock
