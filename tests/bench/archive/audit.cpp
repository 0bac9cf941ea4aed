#include "tests/bench/archive/audit.hpp"

#include <algorithm>
#include <cmath>

#include "pipeline/api/log.hpp"

namespace penstock::bench {
namespace {

constexpr double kLeastFoundRatio = 0.99;

struct Tally {
  std::vector<std::int64_t> written_ns;
  std::vector<std::string> wrong_files;
  double boxes_owed = 0;
  double boxes_found = 0;
};

void add_file(const Collection& collection, const Clip& clip, std::size_t file,
              const SourceRecords& records, Tally& tally) {
  std::int64_t count = 0;
  bool is_in_order = true;
  for (const std::vector<FrameRecord>& stretch : records.stretches) {
    for (const FrameRecord& record : stretch) {
      const std::int64_t frame = collection.original_of(file).first_frame + count;
      is_in_order = is_in_order && std::llround(record.pts_s * clip.fps) == count;
      ++count;
      tally.written_ns.push_back(record.written_ns);
      if (frame % clip.group_frames == 0) continue;  // A keyframe shows the empty ground.
      ++tally.boxes_owed;
      const auto is_right = [&](const RelativeBox& box) { return is_on_block(clip, frame, box); };
      if (std::ranges::any_of(record.boxes, is_right)) ++tally.boxes_found;
    }
  }
  if (!is_in_order || std::cmp_not_equal(count, collection.frames_per_file))
    tally.wrong_files.push_back(collection.file_name(file));
}

/// Of the records that came after `from_ns` and no later than `until_ns`. The times are sorted.
double rate_between(const std::vector<std::int64_t>& times_ns, std::int64_t from_ns,
                    std::int64_t until_ns) {
  const auto records =
      std::ranges::upper_bound(times_ns, until_ns) - std::ranges::upper_bound(times_ns, from_ns);
  return static_cast<double>(records) / to_seconds(until_ns - from_ns);
}

void add_rates(std::vector<std::int64_t> times_ns, std::int64_t start_ns, Outcome& outcome) {
  if (times_ns.empty()) return;
  std::ranges::sort(times_ns);
  Figures& figures = outcome.figures;
  figures["first_record_s"] = to_seconds(times_ns.front() - start_ns);
  figures["last_record_s"] = to_seconds(times_ns.back() - start_ns);
  if (times_ns.front() == times_ns.back()) {
    outcome.problems.emplace_back("all records came at once, so a rate needs more files");
    return;
  }
  figures["frames_per_s"] = rate_between(times_ns, times_ns.front(), times_ns.back());
  const std::size_t tenth = times_ns.size() / 10;
  const std::int64_t from_ns = times_ns[tenth];
  const std::int64_t until_ns = times_ns[times_ns.size() - 1 - tenth];
  if (from_ns < until_ns) figures["steady_per_s"] = rate_between(times_ns, from_ns, until_ns);
}

}  // namespace

void audit(const Collection& collection, const Clip& clip,
           const std::map<std::string, SourceRecords>& records, std::int64_t start_ns,
           Outcome& outcome) {
  const SourceRecords none;
  Tally tally;
  for (std::size_t file = 0; file < collection.files; ++file) {
    const auto found = records.find(concat(collection.name, '/', collection.file_name(file)));
    add_file(collection, clip, file, found == records.end() ? none : found->second, tally);
  }
  outcome.figures["processed_ratio"] =
      static_cast<double>(tally.written_ns.size()) / static_cast<double>(collection.frames());
  if (!tally.wrong_files.empty()) {
    outcome.problems.push_back(concat(tally.wrong_files.size(), " of ", collection.files,
                                      " files do not have one record for each frame, in order, "
                                      "such as ",
                                      tally.wrong_files.front()));
  }
  if (tally.boxes_owed > 0) outcome.figures["found_ratio"] = tally.boxes_found / tally.boxes_owed;
  if (tally.boxes_found < kLeastFoundRatio * tally.boxes_owed) {
    outcome.problems.push_back(concat("only ", tally.boxes_found, " of ", tally.boxes_owed,
                                      " records have a box on the moving block"));
  }
  add_rates(std::move(tally.written_ns), start_ns, outcome);
}

}  // namespace penstock::bench
