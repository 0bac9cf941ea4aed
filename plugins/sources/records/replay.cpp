#include "plugins/sources/records/replay.hpp"

#include <algorithm>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/records/json_data.hpp"

namespace penstock {
namespace {

/// Sums of two such times and a date still fit in 64 bits of nanoseconds.
constexpr double kMaxPtsS = 2e9;
/// An item that has so much takes no more records.
constexpr std::size_t kFullItemBytes = std::size_t{16} << 20;
/// Of a file without `pts`.
constexpr double kAssumedRateHz = 25;
/// A file that begins with so many bad lines is of another kind.
constexpr std::uint64_t kPatienceLines = 100;

class HeapSlot final : public Slot {
 public:
  explicit HeapSlot(std::span<const std::byte> bytes) : bytes_(bytes.begin(), bytes.end()) {
    memory = bytes_;
  }

 private:
  void recycle() noexcept override { delete this; }

  std::vector<std::byte> bytes_;
};

/// A line with `objects` need not wrap them.
Value data_of(Value record) {
  return record["objects"] && !record["data"] ? record : record["data"];
}

}  // namespace

Replay::Replay(const Setting& params, std::string name, Ingest& ingest, Timeline& timeline,
               const std::stop_token& stop, bool is_first_pass)
    : from_source_(params["from_source"]),
      from_stage_(params["from_stage"]),
      name_(std::move(name)),
      ingest_(ingest),
      timeline_(timeline),
      stop_(stop),
      is_first_pass_(is_first_pass) {}

void Replay::read_line(std::string_view text) {
  ++lines_;
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  if (text.find_first_not_of(" \t\r") == std::string_view::npos) return;
  std::string fault = read_json(text, line_);
  if (fault.empty()) fault = fault_of(*line_.begin());
  if (!fault.empty()) return skip_line(fault);
  const Value record = *line_.begin();
  if (records_ == 0) has_pts_ = static_cast<bool>(record["pts"]);
  if (records_ == 0 && !has_pts_ && is_first_pass_) {
    log(LogLevel::warn, name_, " has no pts, so it is taken for ", kAssumedRateHz,
        " items a second");
  }
  if (picks(record)) add(record);
  ++records_;
}

std::string Replay::fault_of(Value record) const {
  if (data_of(record).type() != ValueType::table) return "has no data";
  const Value pts = record["pts"];
  if (records_ > 0 && has_pts_ != static_cast<bool>(pts)) {
    return has_pts_ ? "has no pts" : "has a pts, and the first record has none";
  }
  if (pts && !pts.is_number()) return "has a pts that is not a number";
  return pts_s_of(record) >= 0 && pts_s_of(record) <= kMaxPtsS ? ""
                                                               : "has a pts outside 0 to 2e9 s";
}

double Replay::pts_s_of(Value record) const {
  if (record["pts"]) return record["pts"].number();
  const Value seq = record["seq"];
  return (seq.is_number() ? seq.number() : static_cast<double>(picked_)) / kAssumedRateHz;
}

/// A crash leaves half a line, and the next run appends whole ones, which are still of use.
void Replay::skip_line(const std::string& fault) {
  if (bad_lines_++ == 0) first_fault_ = concat("line ", lines_, ' ', fault);
  if (records_ == 0 && bad_lines_ == kPatienceLines) check_end();
  flush();
  ingest_.skip(1);
}

bool Replay::picks(Value record) {
  const std::string_view source = record["source"].text();
  const std::string_view stage = record["stage"].text();
  const Value data = data_of(record);
  if (stage == kHealthStage) {
    // After `stopped`, a file either goes on unbroken, or begins again and so steps back in time.
    const std::string_view state = data["state"].text();
    if (source == source_ && data["state"] && state != name_of(SourceState::up) &&
        state != name_of(SourceState::stopped)) {
      flush();
      was_interrupted_ = true;
    }
    return false;
  }
  if (from_source_.is_set() && source != from_source_.text()) return false;
  if (from_stage_.is_set() && stage != from_stage_.text()) return false;

  const auto keep_to_one = [&](std::optional<std::string>& first, std::string_view name,
                               const char* things, const char* key) {
    if (!first) first = name;
    if (name == *first) return;
    flush();
    fail(concat("has ", things, " \"", *first, "\" and \"", name, "\"; choose one with ", key));
  };
  keep_to_one(source_, source, "records of the sources", "from_source");
  if (data["objects"]) keep_to_one(objects_stage_, stage, "objects of the stages", "from_stage");
  return true;
}

/// A stage's `pts` never goes back within a run, but a spectrum's may be before another stage's.
/// Such a record takes the time of the one before.
std::int64_t Replay::stamp_of(Value record, std::optional<std::int64_t> seq) {
  constexpr std::size_t kMostStages = 256;
  const std::int64_t stamp_ns = to_ns(pts_s_of(record));
  const std::string stage(record["stage"].text());
  const bool goes_on = seq && seq >= item_seq_ && stamp_ns >= stage_stamps_ns_[stage];
  if ((!goes_on && stamp_ns < item_stamp_ns_) || stage_stamps_ns_.size() > kMostStages)
    stage_stamps_ns_.clear();
  stage_stamps_ns_[stage] = stamp_ns;
  return goes_on ? std::max(stamp_ns, item_stamp_ns_) : stamp_ns;
}

void Replay::add(Value record) {
  const Value data = data_of(record);
  const auto seq = record["seq"] ? std::optional(record["seq"].integer()) : std::nullopt;
  const std::int64_t stamp_ns = stamp_of(record, seq);
  ++picked_;
  const bool has_objects = static_cast<bool>(data["objects"]);
  if (seq != item_seq_ || stamp_ns != item_stamp_ns_ || (has_objects && item_has_objects_) ||
      item_.size() >= kFullItemBytes) {
    flush();
  }
  // This is another run of the service.
  if (stamp_ns < item_stamp_ns_) timeline_.open();
  item_seq_ = seq;
  item_stamp_ns_ = stamp_ns;
  item_has_objects_ |= has_objects;
  item_.insert(item_.end(), data.bytes().begin(), data.bytes().end());
}

void Replay::flush() {
  if (item_.empty()) return;
  const Timeline::Place place = timeline_.place(item_stamp_ns_, 0);
  if (place.pts_ns > to_ns(kMaxPtsS)) fail("lasts for over 2e9 s");
  timeline_.pace(place.pts_ns, stop_);
  if (!is_open()) return;
  if (std::exchange(was_interrupted_, false) || place.restarts) ingest_.restart();

  Item item{
      .slot = Ref<Slot>(new HeapSlot(item_)), .pts_ns = place.pts_ns, .time_ns = place.time_ns};
  item.data = item.slot->memory.data();
  item.bytes = static_cast<std::uint32_t>(item.slot->memory.size());
  item_.clear();
  item_has_objects_ = false;
  is_open_ = ingest_.commit(std::move(item), RecordsFormat());
}

void Replay::check_end() const {
  if (records_ == 0) {
    fail(bad_lines_ == 0 ? "is empty" : "is not a JSON Lines file of records: " + first_fault_);
  }
  if (!source_) {
    std::string wanted;
    if (from_source_.is_set()) wanted += concat(" of the source \"", from_source_.text(), '"');
    if (from_stage_.is_set()) wanted += concat(" from the stage \"", from_stage_.text(), '"');
    fail(wanted.empty() ? "has only health records" : "has no records" + wanted);
  }
  if (!objects_stage_ && is_first_pass_) {
    log(LogLevel::warn, name_, " has no \"objects\", so there is nothing to track or count");
  }
  if (bad_lines_ == 0) return;
  fail(concat("was replayed without ", bad_lines_, " of its lines: ", first_fault_));
}

void Replay::fail(const std::string& cause) const {
  throw SourceError(SourceState::failed, concat(name_, ' ', cause));
}

}  // namespace penstock
