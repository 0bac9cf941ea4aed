#include <algorithm>
#include <limits>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/sources/polled_file.hpp"
#include "plugins/sources/records/replay.hpp"

namespace penstock {
namespace {

constexpr std::size_t kReadBytes = std::size_t{64} << 10;
constexpr std::size_t kMaxLineBytes = std::size_t{16} << 20;

class RecordsSource final : public Source {
 public:
  explicit RecordsSource(const Setting& params)
      : params_(params), timeline_(params), file_(params) {
    if (is_uri(params["uri"].text())) throw SettingError("uri", "must be a path, or -");
  }

  void run(Ingest& ingest, std::stop_token stop) override {
    timeline_.open();
    // Records keep their pts, also in a file that lacks the first ones.
    timeline_.place(0, 0);
    while (read_through(ingest, stop) && file_.loop) {
      timeline_.open();
    }
  }

 private:
  /// False if it was stopped before the end.
  bool read_through(Ingest& ingest, const std::stop_token& stop) {
    const bool is_first_pass = !length_;
    Replay replay(params_, file_.name, ingest, timeline_, stop, is_first_pass);
    PolledFile input(file_, ingest, stop, [&replay] { replay.flush(); });
    if (is_first_pass) length_ = input.length().value_or(std::numeric_limits<std::size_t>::max());
    std::size_t unread = *length_;
    std::string chunk(kReadBytes, '\0');
    std::string line;
    while (replay.is_open()) {
      const std::optional<std::size_t> bytes =
          input.read(std::as_writable_bytes(std::span(chunk).first(std::min(kReadBytes, unread))));
      if (!bytes) continue;
      if (*bytes == 0) {
        replay.read_line(line);
        replay.flush();
        replay.check_end();
        return true;
      }
      unread -= *bytes;
      split(std::string_view(chunk).substr(0, *bytes), line, replay);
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
        throw SourceError(SourceState::failed, concat(file_.name, ": line ", replay.lines() + 1,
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
  FileOptions file_;
  /// When it was first opened. What comes later may be this replay's own output.
  std::optional<std::size_t> length_;
};

std::vector<Param> records_params() {
  std::vector<Param> params{
      Param::location("uri",
                      "The path of a JSON Lines file or pipe, a pattern of paths, or - for "
                      "standard input.")
          .as(ParamRole::input)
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
