#include "plugins/drawing/drawing.hpp"

#include <turbojpeg.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <vector>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/drawing/overlay.hpp"
#include "plugins/drawing/picture.hpp"

namespace penstock {
namespace {

constexpr int kJpegQuality = 85;

std::string compress(const cv::Mat& picture) {
  const std::unique_ptr<void, int (*)(tjhandle)> encoder(tjInitCompress(), tjDestroy);
  unsigned long bytes = tjBufSize(picture.cols, picture.rows, TJSAMP_420);
  std::string file(bytes, '\0');
  auto* start = reinterpret_cast<unsigned char*>(file.data());
  if (!encoder || tjCompress2(encoder.get(), picture.data, picture.cols,
                              static_cast<int>(picture.step), picture.rows, TJPF_RGB, &start,
                              &bytes, TJSAMP_420, kJpegQuality, TJFLAG_NOREALLOC) != 0) {
    throw std::runtime_error(concat("cannot make a JPEG: ", tjGetErrorStr2(encoder.get())));
  }
  return file.substr(0, bytes);
}

cv::Mat picture_of(const Frame& frame, std::uint32_t max_width) {
  const cv::Size whole = upright_size(frame.format);
  const auto width = static_cast<int>(std::min<std::uint32_t>(max_width, whole.width));
  return upright_picture(frame, fitted(whole, {width, whole.height}));
}

std::string encode_jpeg(const Snapshot& snapshot, const SourceInfo& source, std::uint32_t max_width,
                        bool annotated) {
  cv::Mat picture = picture_of(*snapshot.frame, max_width);
  if (annotated) {
    std::vector<StageResult> results;
    for (const Value data : snapshot.records) results.push_back({data.key(), data});
    annotate(picture, source, results);
  }
  return compress(picture);
}

}  // namespace

std::string event_jpeg(const Record& event, std::uint32_t max_width) {
  cv::Mat picture = picture_of(*event.frame, max_width);
  const StageResult result{event.stage, event.data};
  annotate(picture, *event.source, {&result, 1});
  mark_object(picture, event.data, upright_size(event.frame->format));
  return compress(picture);
}

void add_drawing(Registry& registry) {
  registry.encode_jpeg = encode_jpeg;
}

}  // namespace penstock
