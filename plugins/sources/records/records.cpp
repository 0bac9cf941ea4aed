#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <limits>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/sources/descriptor.hpp"
#include "plugins/sources/input_file.hpp"
#include "plugins/sources/records/replay.hpp"

namespace penstock {
namespace {

constexpr std::size_t kReadBytes = std::size_t{64} << 10;
constexpr std::size_t kMaxLineBytes = std::size_t{16} << 20;

/// A pipe has no length.
std::size_t length_of(const Descriptor& input) {
  struct stat status{};
  const bool is_file = ::fstat(input.get(), &status) == 0 && S_ISREG(status.st_mode);
  return is_file ? static_cast<std::size_t>(status.st_size)
                 : std::numeric_limits<std::size_t>::max();
}

class RecordsSource final : public Source {
 public:
  explicit RecordsSource(const Setting& params)
      : params_(params),
        timeline_(params),
        is_standard_input_(params["uri"].text() == "-"),
        name_(is_standard_input_ ? "standard input" : params["uri"].text()) {
    if (is_uri(params["uri"].text())) throw SettingError("uri", "must be a path, or -");
  }

  void run(Ingest& ingest, std::stop_token stop) override {
    timeline_.open();
    // Records keep their pts, also in a file that lacks the first ones.
    timeline_.place(0, 0);
    while (read_through(ingest, stop) && params_["loop"].boolean() && !is_standard_input_) {
      timeline_.open();
    }
  }

 private:
  /// False if it was stopped before the end.
  bool read_through(Ingest& ingest, const std::stop_token& stop) {
    const Descriptor input = open_for_polling(name_, is_standard_input_);
    const bool is_first_pass = !length_;
    if (is_first_pass) length_ = length_of(input);
    std::size_t unread = *length_;
    const Waiter waiter(stop);
    const double stall_timeout_s = params_["stall_timeout_s"].real();
    Replay replay(params_, name_, ingest, timeline_, stop, is_first_pass);
    std::string chunk(kReadBytes, '\0');
    std::string line;
    bool is_stalled = false;
    while (replay.is_open()) {
      if (!waiter.wait(input, to_ns(stall_timeout_s))) {
        replay.flush();
        if (replay.is_open() && !std::exchange(is_stalled, true)) {
          report_stall(ingest, stall_timeout_s);
        }
        continue;
      }
      const ssize_t bytes = ::read(input.get(), chunk.data(), std::min(chunk.size(), unread));
      if (bytes > 0) {
        is_stalled = false;
        unread -= static_cast<std::size_t>(bytes);
        split(std::string_view(chunk).substr(0, bytes), line, replay);
      } else if (bytes == 0) {
        replay.read_line(line);
        replay.flush();
        replay.check_end();
        return true;
      } else if (errno != EAGAIN && errno != EINTR) {
        throw system_failure(SourceState::failed, "read " + name_);
      }
    }
    return false;
  }

  /// `line` holds the start of one that has not ended, before and after.
  void split(std::string_view text, std::string& line, Replay& replay) const {
    while (replay.is_open()) {
      const std::size_t end = text.find('\n');
      line += text.substr(0, end);
      if (line.size() > kMaxLineBytes) {
        replay.flush();
        throw SourceError(SourceState::failed, concat(name_, ": line ", replay.lines() + 1,
                                                      " is over ", kMaxLineBytes >> 20, " MiB"));
      }
      if (end == std::string_view::npos) return;
      replay.read_line(line);
      line.clear();
      text.remove_prefix(end + 1);
    }
  }

  Setting params_;
  Timeline timeline_;
  bool is_standard_input_;
  std::string name_;
  /// When it was first opened. What comes later may be this replay's own output.
  std::optional<std::size_t> length_;
};

std::vector<Param> records_params() {
  std::vector<Param> params{
      Param::location("uri",
                      "The path of a JSON Lines file or pipe, a pattern of paths, or - for "
                      "standard input.")
          .required(),
      Param::text("from_source", "Whose records to replay, if the file has several sources."),
      Param::text("from_stage", "Replays only this stage's. Needed if several have `objects`."),
  };
  std::ranges::move(timeline_params(), std::back_inserter(params));
  return params;
}

}  // namespace

void add_records(Registry& registry) {
  registry.add(SourceType{
      .name = "records",
      .help = "Replays saved records into host stages, to tune those without the video.",
      .params = records_params(),
      .gives = Kind::objects,
      .make = [](const Setting& params) { return std::make_unique<RecordsSource>(params); },
  });
}

}  // namespace penstock
