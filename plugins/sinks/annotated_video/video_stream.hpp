#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <opencv2/core/mat.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "plugins/drawing/overlay.hpp"
#include "plugins/sinks/recording/output.hpp"
#include "plugins/sinks/recording/paths.hpp"

namespace penstock {

/// Where pictures go. `{source}` may be in `path`, and in the text properties of the elements.
struct Destination {
  std::string description;
  std::string path;  ///< If not empty, the location of the element named `file`.
  /// A far end that takes nothing for this long is no longer waited for, until it takes something.
  std::chrono::milliseconds patience{};
};

/// One source's annotated pictures on their way out. The first sets the size for all.
/// After `SinkWaits` a call may be made again. After any other exception it is of no further use.
class VideoStream {
 public:
  static constexpr std::size_t kWaitingPictures = 3;

  /// One that `is_patient` waits for a disk that takes nothing.
  VideoStream(const std::string& sink, const Destination& destination, std::string_view source,
              const Frame& first, bool is_patient);

  /// Returns false if the far end has had no room for a long time, and the frame was left out.
  bool add(const Frame& frame, const SourceInfo& source, std::span<const StageResult> results);

  void end() { output_.end(); }
  /// Throws unless everything is written in time.
  void finish();
  const std::list<NewFile>& files() const { return files_; }

 private:
  cv::Mat draw(const Frame& frame, const SourceInfo& source,
               std::span<const StageResult> results) const;

  std::list<NewFile> files_;  ///< Before `output_`, which writes them.
  gst::Output output_;
  std::chrono::milliseconds patience_;
  cv::Size size_;
  std::int64_t first_pts_ns_;
  std::optional<std::int64_t> last_pts_ns_;
  bool is_stalled_ = false;
};

}  // namespace penstock
