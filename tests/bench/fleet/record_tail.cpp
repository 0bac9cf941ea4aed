#include "tests/bench/fleet/record_tail.hpp"

#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <nlohmann/json.hpp>

#include "pipeline/api/log.hpp"
#include "tests/bench/harness/trials.hpp"

namespace penstock::bench {
namespace {

constexpr double kPollS = 0.0005;
/// It takes about as long to parse as a poll lasts.
constexpr std::int64_t kPieceBytes = 16 << 10;

std::int64_t unix_ns(const std::string& text) {
  GDateTime* time = g_date_time_new_from_iso8601(text.c_str(), nullptr);
  if (!time) throw std::runtime_error("its time is not ISO 8601");
  const std::int64_t ns = g_date_time_to_unix(time) * kNsPerSecond +
                          std::int64_t{1000} * g_date_time_get_microsecond(time);
  g_date_time_unref(time);
  return ns;
}

std::vector<RelativeBox> boxes_of(const nlohmann::json& data) {
  const auto width = data.at("width").get<float>();
  const auto height = data.at("height").get<float>();
  std::vector<RelativeBox> boxes;
  for (const nlohmann::json& object : data.at("objects")) {
    // The detector has the block as its first class, and its fixed objects as others.
    const auto& label = object.at("label").get_ref<const std::string&>();
    if (label != "motion" && label != "0") continue;
    const auto edges = object.at("box").get<std::array<float, 4>>();
    boxes.push_back(
        {edges[0] / width, edges[1] / height, edges[2] / width, edges[3] / height, label == "0"});
  }
  return boxes;
}

}  // namespace

RecordTail::RecordTail(const std::string& path)
    : file_(open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0644), "make " + path),
      wall_minus_steady_ns_(wall_ns() - steady_ns()),
      thread_([this](const std::stop_token& stop) { follow(stop); }) {}

std::map<std::string, SourceRecords> RecordTail::finish() {
  thread_ = {};
  if (!complaint_.empty()) throw std::runtime_error(complaint_);
  return std::move(sources_);
}

void RecordTail::follow(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    note_growth();
    unread_.empty() ? sleep_s(kPollS) : read_piece();
  }
  note_growth();
  while (!unread_.empty()) read_piece();
}

void RecordTail::note_growth() {
  struct stat status{};
  fstat(file_.get(), &status);
  if (status.st_size > (unread_.empty() ? read_bytes_ : unread_.back().size))
    unread_.push_back({status.st_size, steady_ns()});
}

void RecordTail::read_piece() {
  const Growth growth = unread_.front();
  std::array<char, kPieceBytes> piece;
  const ssize_t bytes =
      read(file_.get(), piece.data(), std::min(kPieceBytes, growth.size - read_bytes_));
  if (bytes <= 0) {
    complaint_ = "the file of records has shrunk, or cannot be read";
    unread_.clear();
    return;
  }
  read_bytes_ += bytes;
  if (read_bytes_ == growth.size) unread_.pop_front();

  unparsed_.append(piece.data(), bytes);
  std::size_t begin = 0;
  for (std::size_t end = 0; (end = unparsed_.find('\n', begin)) != std::string::npos;
       begin = end + 1) {
    const std::string_view line = std::string_view(unparsed_).substr(begin, end - begin);
    try {
      take(line, growth.time_ns);
    } catch (const std::exception& error) {
      complaint_ = concat("a record is wrong (", error.what(), "): ", line);
    }
  }
  unparsed_.erase(0, begin);
}

void RecordTail::take(std::string_view line, std::int64_t written_ns) {
  const auto record = nlohmann::json::parse(line);
  const auto& stage = record.at("stage").get_ref<const std::string&>();
  const nlohmann::json& data = record.at("data");
  SourceRecords& source = sources_[record.at("source").get_ref<const std::string&>()];
  if (stage == "count") {
    ++source.crossings;
  } else if (stage == "health") {
    if (data.value("state", "up") != "up") source.is_interrupted = true;
  } else {
    FrameRecord frame{record.at("pts").get<double>(),
                      unix_ns(record.at("time").get<std::string>()) - wall_minus_steady_ns_,
                      written_ns, boxes_of(data)};
    if (source.stretches.empty()) ++sources_seen_;
    if (std::exchange(source.is_interrupted, false)) source.stretches.emplace_back();
    source.stretches.back().push_back(std::move(frame));
    ++frames_seen_;
  }
}

}  // namespace penstock::bench
