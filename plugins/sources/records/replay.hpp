#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/source.hpp"
#include "plugins/sources/timeline.hpp"

namespace penstock {

/// One pass over a file of records: picks one source's, and commits those of each item together.
/// Its methods throw `SourceError`.
class Replay {
 public:
  /// `name` is the file's, for messages. All but that must outlive the object. Only the
  /// first pass warns.
  Replay(const Setting& params, std::string name, Ingest& ingest, Timeline& timeline,
         const std::stop_token& stop, bool is_first_pass);

  void read_line(std::string_view text);
  /// Commits the item that is waiting for more of its records.
  void flush();
  /// At the end of the file: tells of lines that were skipped, or that none was of use.
  void check_end() const;

  bool is_open() const { return is_open_ && !stop_.stop_requested(); }
  std::uint64_t lines() const { return lines_; }

 private:
  /// Empty if it has none.
  std::string fault_of(Value record) const;
  double pts_s_of(Value record) const;
  void skip_line(const std::string& fault);
  bool picks(Value record);
  std::int64_t stamp_of(Value record, std::optional<std::int64_t> seq);
  void add(Value record);
  [[noreturn]] void fail(const std::string& cause) const;

  const Setting& from_source_;
  const Setting& from_stage_;
  std::string name_;
  Ingest& ingest_;
  Timeline& timeline_;
  const std::stop_token& stop_;
  bool is_first_pass_;

  DataWriter line_;
  std::uint64_t lines_ = 0;
  std::uint64_t bad_lines_ = 0;
  std::string first_fault_;
  std::uint64_t records_ = 0;
  std::uint64_t picked_ = 0;
  bool has_pts_ = false;  ///< The first record decides it for all.

  std::optional<std::string> source_;         ///< Of the records picked so far.
  std::optional<std::string> objects_stage_;  ///< Of those among them that have objects.

  std::vector<std::byte> item_;  ///< The `data` of its records so far.
  std::optional<std::int64_t> item_seq_;
  std::int64_t item_stamp_ns_ = 0;
  std::map<std::string, std::int64_t> stage_stamps_ns_;  ///< Each one's latest in this run.
  bool item_has_objects_ = false;
  bool was_interrupted_ = false;
  bool is_open_ = true;
};

}  // namespace penstock
