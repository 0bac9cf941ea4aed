#include "plugins/sinks/annotated_video/video_stream.hpp"

#include <gst/video/video.h>

#include <algorithm>
#include <opencv2/core.hpp>
#include <stdexcept>

#include "pipeline/api/log.hpp"
#include "pipeline/api/source_path.hpp"
#include "plugins/drawing/picture.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/gstreamer/properties.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

/// Containers need times that rise, and some count in milliseconds.
constexpr std::int64_t kMinStepNs = 1'000'000;
constexpr std::int64_t kFirstStepNs = 40'000'000;

/// H.264 wants even sides, of a macroblock or more.
cv::Size made_encodable(cv::Size size) {
  const auto side = [](int pixels) { return std::max(16, pixels + pixels % 2); };
  return {side(size.width), side(size.height)};
}

/// Elements read their properties as URLs, lists of options and formats for `printf`. Nothing that
/// is left has a meaning in those.
std::string made_plain(std::string_view name) {
  std::string plain(name);
  const auto is_special = [](unsigned char byte) {
    return byte < 0x80 && !g_ascii_isalnum(byte) && byte != '-' && byte != '.' && byte != '/';
  };
  std::ranges::replace_if(plain, is_special, '_');
  return plain;
}

/// After parsing, so that nothing in a name is read as a part of the description.
void fill_in_source(GstElement* element, std::string_view source) {
  const gst::Hush hush;
  for (const auto& [name, text] : gst::text_properties(element)) {
    if (text.find(kSourceField) == std::string::npos) continue;
    g_object_set(element, name.c_str(), with_source(text, source).c_str(), nullptr);
  }
}

}  // namespace

VideoStream::VideoStream(const std::string& sink, const Destination& destination,
                         std::string_view source, const Frame& first, bool is_patient)
    : output_(destination.description),
      patience_(destination.patience),
      size_(made_encodable(upright_size(first.format))),
      first_pts_ns_(first.item.pts_ns) {
  if (!destination.path.empty()) {
    g_object_set(output_.element("file").get(), "location", destination.path.c_str(), nullptr);
  }
  for (const auto& element : output_.elements()) {
    if (gst::factory_of(element.get()) != "filesink") {
      fill_in_source(element.get(), made_plain(source));
      continue;
    }
    fill_in_source(element.get(), source);
    const std::string wanted = gst::text_of(element.get(), "location");
    if (wanted.empty()) throw std::runtime_error("launch has a filesink with no location");
    const std::string path = files_.emplace_back(wanted).path();
    g_object_set(element.get(), "location", path.c_str(), nullptr);
    if (is_patient) output_.wait_for_disk_at(element.get());
    if (path != wanted) {
      log(LogLevel::warn, "sink ", sink, ": ", wanted, " exists, so source ", source, " goes to ",
          path);
    }
  }
  GstVideoInfo info;
  gst_video_info_set_format(&info, GST_VIDEO_FORMAT_RGB, size_.width, size_.height);
  output_.start(gst::Handle<GstCaps>(gst_video_info_to_caps(&info)).get(),
                kWaitingPictures * info.size);
}

bool VideoStream::add(const Frame& frame, const SourceInfo& source,
                      std::span<const StageResult> results) {
  is_stalled_ = !output_.wait_for_room(is_stalled_ ? 0ms : patience_);
  if (is_stalled_) return false;

  const cv::Mat canvas = draw(frame, source, results);
  auto buffer = gst::wrap(std::as_bytes(std::span(canvas.datastart, canvas.dataend)), canvas);
  std::int64_t pts_ns = frame.item.pts_ns - first_pts_ns_;
  if (last_pts_ns_) pts_ns = std::max(pts_ns, *last_pts_ns_ + kMinStepNs);
  buffer->pts = pts_ns;
  // A guess, which counts for the last picture only.
  buffer->duration = last_pts_ns_ ? std::min(pts_ns - *last_pts_ns_, kFirstStepNs) : kFirstStepNs;
  last_pts_ns_ = pts_ns;
  output_.push(std::move(buffer));
  return true;
}

/// The result's rows are padded to four bytes, as GStreamer has them.
cv::Mat VideoStream::draw(const Frame& frame, const SourceInfo& source,
                          std::span<const StageResult> results) const {
  cv::Size size = upright_size(frame.format);
  if (made_encodable(size) != size_) size = fitted(size, size_);
  cv::Mat picture = upright_picture(frame, size);
  annotate(picture, source, results);
  if (size == size_ && size.width % 4 == 0) return picture;

  cv::Mat rows = cv::Mat::zeros(size_.height, GST_ROUND_UP_4(size_.width * 3), CV_8UC1);
  const cv::Mat canvas(size_, CV_8UC3, rows.data, rows.step);
  picture.copyTo(
      canvas(cv::Rect({(size_.width - size.width) / 2, (size_.height - size.height) / 2}, size)));
  return rows;
}

void VideoStream::finish() {
  if (!output_.wait_for_end(is_stalled_ ? 0ms : patience_)) {
    throw std::runtime_error("the last pictures were not taken in time");
  }
}

}  // namespace penstock
