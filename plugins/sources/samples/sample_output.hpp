#pragma once

#include <optional>
#include <set>
#include <span>
#include <stop_token>
#include <string>

#include "pipeline/api/log.hpp"
#include "plugins/sources/block_writer.hpp"
#include "plugins/sources/samples/sample_options.hpp"

namespace penstock {

/// Where a reader puts samples whose format it learns from the input, and which may change. It
/// belongs to the source's thread and lasts for one `Source::run`, as its arguments must.
class SampleOutput {
 public:
  /// `name` is the input's, for messages.
  SampleOutput(const SampleOptions& options, std::string name, Ingest& ingest, Timeline& timeline,
               std::stop_token stop);

  const SampleOptions& options() const { return options_; }
  Ingest& ingest() const { return ingest_; }
  Timeline& timeline() const { return timeline_; }
  const std::stop_token& stop() const { return stop_; }

  /// Fills in from the parameters what the input has not said; a rate of 0 is not said. Where both
  /// say something the input wins, with a warning. Throws `BadInput`.
  BlockFormat complete(BlockFormat found);
  /// Commits what waits, and begins a new series. The result lasts until the next call or `end`.
  BlockWriter& begin(const BlockFormat& format);
  /// Adds to that series. A stop leaves out all but the first block's worth, which would else go
  /// unpaced.
  void append(std::span<const std::byte> samples);
  /// Commits what waits, as a short block.
  void flush();
  /// The same at the end of a pass.
  void end();
  /// False once the source is stopped or the ring has closed.
  bool is_open() const;

  /// Logs it behind the names of the source and the input, but not again in a later pass.
  void tell(LogLevel level, const std::string& text);

 private:
  const SampleOptions& options_;
  std::string name_;
  Ingest& ingest_;
  Timeline& timeline_;
  std::stop_token stop_;
  std::optional<BlockWriter> blocks_;
  bool is_refused_ = false;  ///< By the ring, in an earlier series.
  std::set<std::string> told_;
};

}  // namespace penstock
