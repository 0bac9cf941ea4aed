#include "plugins/drawing/overlay.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <opencv2/imgproc.hpp>
#include <string>
#include <vector>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

using Rgb = std::array<std::uint8_t, 3>;

// All are light enough for black text.
constexpr Rgb kLineColor{255, 214, 0};
constexpr Rgb kZoneColor{0, 200, 255};
constexpr Rgb kUntrackedColor{0, 230, 118};
constexpr auto kTrackColors = std::to_array<Rgb>({{255, 110, 110},
                                                  {178, 255, 89},
                                                  {255, 128, 255},
                                                  {255, 160, 40},
                                                  {100, 255, 218},
                                                  {179, 157, 255},
                                                  {255, 255, 255}});

/// The font has ASCII only, so any other character becomes one question mark.
std::string printable(std::string_view text) {
  constexpr std::size_t kMaxCharacters = 48;
  std::string shown;
  for (const unsigned char byte : text) {
    if (shown.size() == kMaxCharacters) break;
    if ((byte & 0xc0) == 0x80) continue;
    shown += byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '?';
  }
  return shown;
}

/// Such as `person #7 0.91`.
std::string caption_of(Value object) {
  std::ostringstream text;
  text.precision(2);
  text << printable(object["label"].text());
  if (const Value track = object["track"]) text << " #" << track.integer();
  if (const Value score = object["score"]) text << ' ' << std::fixed << score.number();
  return text.str();
}

/// Takes places in fractions of the picture. Strokes and text grow with it.
class Pen {
 public:
  explicit Pen(cv::Mat& picture)
      : picture_(picture),
        text_scale_(std::max(0.4, std::max(picture.cols, picture.rows) / 1800.0)),
        text_weight_(std::max(1, cvRound(text_scale_ * 1.6))),
        stroke_(std::max(2, cvRound(text_scale_ * 3))) {}

  void draw_zone(const Setting& zone) {
    std::vector<cv::Point> corners;
    for (const Setting& corner : zone["polygon"].list()) corners.push_back(at(corner));
    cv::polylines(picture_, corners, true, scalar(kZoneColor), stroke_, cv::LINE_AA);
    write(printable(zone["name"].text()), std::ranges::min(corners, {}, &cv::Point::y), kZoneColor);
  }

  /// The arrow shows which way to look to tell left from right.
  void draw_line(const Setting& line) {
    const cv::Point from = at(line["from"]);
    const cv::Point to = at(line["to"]);
    const double tip = 7.0 * stroke_ / std::max(1.0, cv::norm(to - from));
    cv::arrowedLine(picture_, from, to, scalar(kLineColor), stroke_, cv::LINE_AA, 0, tip);
    write(printable(line["name"].text()), from, kLineColor);
  }

  void draw_objects(Value data) {
    const double width = data["width"].number();
    const double height = data["height"].number();
    for (const Value object : data["objects"]) {
      const Value box = object["box"];
      if (box.size() != 4) continue;
      const cv::Point first = at(box.at(0).number() / width, box.at(1).number() / height);
      const cv::Point last = at(box.at(2).number() / width, box.at(3).number() / height);
      const Value track = object["track"];
      const Rgb color =
          track ? kTrackColors.at(static_cast<std::size_t>(track.integer()) % kTrackColors.size())
                : kUntrackedColor;
      cv::rectangle(picture_, first, last, scalar(color), stroke_);
      write(caption_of(object), first, color);
    }
  }

 private:
  static cv::Scalar scalar(Rgb color) { return cv::Vec3b(color.data()); }

  /// What is outside the picture, or no number, comes to lie on its edge.
  cv::Point at(double x, double y) const {
    const auto pixel = [](double fraction, int side) {
      return cvRound(std::fmin(std::fmax(fraction * side, 0), side - 1));
    };
    return {pixel(x, picture_.cols), pixel(y, picture_.rows)};
  }
  cv::Point at(const Setting& pair) const {
    return at(pair.list().at(0).real(), pair.list().at(1).real());
  }

  /// On a tag that stands on `corner`, or as near as the picture has room for.
  void write(const std::string& text, cv::Point corner, Rgb color) {
    constexpr int kFont = cv::FONT_HERSHEY_SIMPLEX;
    if (text.empty()) return;
    int descent = 0;
    const cv::Size size = cv::getTextSize(text, kFont, text_scale_, text_weight_, &descent);
    cv::Rect tag(0, 0, size.width + 2 * stroke_, size.height + descent + stroke_);
    tag.x = std::max(0, std::min(corner.x - stroke_ / 2, picture_.cols - tag.width));
    tag.y = std::max(0, corner.y - tag.height);
    cv::rectangle(picture_, tag, scalar(color), cv::FILLED);
    cv::putText(picture_, text, {tag.x + stroke_, tag.y + stroke_ + size.height}, kFont,
                text_scale_, cv::Scalar(), text_weight_, cv::LINE_AA);
  }

  cv::Mat& picture_;
  double text_scale_;
  int text_weight_;
  int stroke_;
};

/// Whether a tracker among `results` has the objects of `stage`, which it repeats with their
/// tracks.
bool is_repeated(const SourceInfo& source, std::span<const StageResult> results,
                 std::string_view stage) {
  return std::ranges::any_of(source.stages, [&](const StageInfo& reader) {
    return reader.is_tracker && std::ranges::count(reader.inputs, stage) > 0 &&
           std::ranges::count(results, reader.name, &StageResult::stage) > 0;
  });
}

}  // namespace

void annotate(cv::Mat& picture, const SourceInfo& source, std::span<const StageResult> results) {
  Pen pen(picture);
  for (const StageInfo& stage : source.stages) {
    if (!stage.has_lines_and_zones) continue;
    for (const Setting& zone : stage.params["zones"].list()) pen.draw_zone(zone);
    for (const Setting& line : stage.params["lines"].list()) pen.draw_line(line);
  }

  for (const auto& [stage, data] : results) {
    if (data["objects"] && !is_repeated(source, results, stage)) pen.draw_objects(data);
  }
}

}  // namespace penstock
