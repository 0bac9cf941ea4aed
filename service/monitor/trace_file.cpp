#include "service/monitor/trace_file.hpp"

#include <cerrno>
#include <iomanip>
#include <system_error>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

/// Microseconds, exact to the nanosecond, so that slices that touch do not overlap.
struct Micros {
  std::int64_t ns;
};

std::ostream& operator<<(std::ostream& out, Micros time) {
  const std::int64_t ns = std::max<std::int64_t>(time.ns, 0);
  return out << ns / 1000 << '.' << std::setfill('0') << std::setw(3) << ns % 1000;
}

}  // namespace

TraceFile::TraceFile(std::string path)
    : path_(std::move(path)), start_ns_(steady_ns()), file_(path_) {
  if (!file_) {
    throw std::system_error(errno, std::generic_category(), "cannot write the trace " + path_);
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { write_until(stop); });
}

TraceFile::~TraceFile() = default;

std::function<void(const JobTrace&)> TraceFile::add_pipeline(const std::string& name,
                                                             const StageGraph& graph) {
  Process& process = processes_.emplace_back(Process{processes_.size() + 1, in_quotes(name)});
  for (const StageGraph::Node& node : graph.nodes) {
    process.stages.push_back(in_quotes(node.name));
    process.waits.push_back(in_quotes("wait for " + node.name));
  }
  return [this, &process](const JobTrace& job) { add_job(process, job); };
}

void TraceFile::add_job(Process& process, const JobTrace& job) {
  const std::scoped_lock lock(mutex_);
  slices_ += job.spans.size();
  if (slices_ > kMaxSlices) return;
  for (const Span& span : job.spans) {
    waiting_.push_back(
        {&process, span, job.job, job.lane, job.items, job.stolen && &span == job.spans.data()});
  }
}

bool TraceFile::finish() {
  thread_ = {};
  return !file_.fail();
}

void TraceFile::write_until(const std::stop_token& stop) {
  file_ << R"({"displayTimeUnit":"ns","traceEvents":[)";
  std::vector<Slice> slices;
  bool is_full = false;
  for (bool is_last = false; !is_last && file_; slices.clear()) {
    sleep_unless(stop, std::chrono::milliseconds(100));
    std::unique_lock lock(mutex_);
    is_full = slices_ > kMaxSlices;
    is_last = is_full || stop.stop_requested();
    slices.swap(waiting_);
    lock.unlock();
    for (const Slice& slice : slices) write(slice);
  }
  file_ << "\n]}\n";
  file_.close();
  if (file_.fail()) {
    log(LogLevel::error, "cannot write the trace ", path_, ": ",
        std::generic_category().message(errno));
  } else if (is_full) {
    log(LogLevel::warn, "the trace ends here, at its limit of ", kMaxSlices, " slices");
  }
}

std::ostream& TraceFile::start_event(const Process& process, std::uint32_t lane) {
  // Perfetto takes a thread whose id is its process's for the main one, so the ids are kept apart.
  return file_ << std::exchange(separator_, ",") << "\n{\"pid\":" << process.id
               << ",\"tid\":" << process.id * 100 + lane << ',';
}

void TraceFile::write(const Slice& slice) {
  Process& process = *slice.process;
  if (process.named_lanes == 0) {
    start_event(process, 0) << R"("ph":"M","name":"process_name","args":{"name":)" << process.name
                            << "}}";
  }
  for (std::uint32_t& lane = process.named_lanes; lane <= slice.lane; ++lane) {
    start_event(process, lane) << R"("ph":"M","name":"thread_name","args":{"name":"lane )" << lane
                               << "\"}}";
  }
  const Span& span = slice.span;
  const Micros begin{span.begin_ns - start_ns_};
  if (slice.starts_steal) {
    start_event(process, slice.lane)
        << R"("ph":"i","s":"t","cat":"steal","name":"steal","ts":)" << begin << '}';
  }
  constexpr std::array kKinds{"upload", "stage", "download", "chain", "wait"};
  const char* kind = kKinds.at(static_cast<std::size_t>(span.kind));
  start_event(process, slice.lane) << R"("ph":"X","cat":")" << kind << R"(","name":)";
  if (span.stage < 0) {
    file_ << '"' << kind << '"';
  } else {
    file_ << (span.kind == Span::Kind::wait ? process.waits : process.stages).at(span.stage);
  }
  file_ << R"(,"ts":)" << begin << R"(,"dur":)" << Micros{span.end_ns - span.begin_ns}
        << R"(,"args":{"job":)" << slice.job << R"(,"items":)" << slice.items << "}}";
}

}  // namespace penstock
