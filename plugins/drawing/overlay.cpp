#include "plugins/drawing/overlay.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <opencv2/imgproc.hpp>
#include <optional>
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

constexpr double kSeenScore = 0.5;
/// In COCO's order: the nose, and then left and right of eyes, ears, shoulders, elbows, wrists,
/// hips, knees and ankles.
constexpr std::size_t kPersonKeypoints = 17;
constexpr auto kLimbs = std::to_array<std::pair<int, int>>({{0, 1},
                                                            {0, 2},
                                                            {1, 3},
                                                            {2, 4},
                                                            {5, 6},
                                                            {5, 7},
                                                            {6, 8},
                                                            {7, 9},
                                                            {8, 10},
                                                            {5, 11},
                                                            {6, 12},
                                                            {11, 12},
                                                            {11, 13},
                                                            {12, 14},
                                                            {13, 15},
                                                            {14, 16}});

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

/// Such as `person #7 0.91 helmet`.
std::string caption_of(Value object) {
  std::ostringstream text;
  text.precision(2);
  text << printable(object["label"].text());
  if (const Value track = object["track"]) text << " #" << track.integer();
  if (const Value score = object["score"]) text << ' ' << std::fixed << score.number();
  for (const Value attribute : object["attributes"]) {
    if (attribute["label"]) text << ' ' << printable(attribute["label"].text());
    for (const Value each : attribute) {
      if (each["label"]) text << ' ' << printable(each["label"].text());
    }
  }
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

  void draw_zone(const Figures::Zone& zone) {
    std::vector<cv::Point> corners;
    corners.reserve(zone.polygon.size());
    for (const Figures::Point& corner : zone.polygon) corners.push_back(at(corner));
    cv::polylines(picture_, corners, true, scalar(kZoneColor), stroke_, cv::LINE_AA);
    write(printable(zone.name), std::ranges::min(corners, {}, &cv::Point::y), kZoneColor);
  }

  /// The arrow shows which way to look to tell left from right.
  void draw_line(const Figures::Line& line) {
    const cv::Point from = at(line.from);
    const cv::Point to = at(line.to);
    const double tip = 7.0 * stroke_ / std::max(1.0, cv::norm(to - from));
    cv::arrowedLine(picture_, from, to, scalar(kLineColor), stroke_, cv::LINE_AA, 0, tip);
    write(printable(line.name), from, kLineColor);
  }

  void draw_objects(Value data) {
    const cv::Size2d frame(data["width"].number(), data["height"].number());
    for (const Value object : data["objects"]) draw_object(object, frame);
  }

  void draw_object(Value object, cv::Size2d frame) {
    // A model may give boxes that `read_object` would refuse, and those are worth seeing.
    const Value box = object["box"];
    if (box.size() != 4) return;
    const cv::Point first = at(box.at(0).number() / frame.width, box.at(1).number() / frame.height);
    const cv::Point last = at(box.at(2).number() / frame.width, box.at(3).number() / frame.height);
    const Value track = object["track"];
    const Rgb color =
        track ? kTrackColors.at(static_cast<std::size_t>(track.integer()) % kTrackColors.size())
              : kUntrackedColor;
    // A box is only a frame for an outline, and is drawn so.
    const bool has_outline = draw_polygon(object["polygon"], frame, color);
    cv::rectangle(picture_, first, last, scalar(color), has_outline ? 1 : stroke_);
    draw_keypoints(object["keypoints"], frame, color);
    write(caption_of(object), first, color);
  }

 private:
  bool draw_polygon(Value polygon, cv::Size2d frame, Rgb color) {
    // The corners of a turned box may lie outside, and its sides must keep their slopes.
    const auto pixel = [](double fraction, int side) {
      return cvRound(std::fmin(std::fmax(fraction, -2), 3) * side);
    };
    std::vector<cv::Point> corners;
    for (const Value corner : polygon) {
      if (corner.size() != 2) return false;
      corners.emplace_back(pixel(corner.at(0).number() / frame.width, picture_.cols),
                           pixel(corner.at(1).number() / frame.height, picture_.rows));
    }
    if (corners.size() < 3) return false;
    cv::polylines(picture_, corners, true, scalar(color), stroke_, cv::LINE_AA);
    return true;
  }

  /// Those that the model has seen. Seventeen are a person's, and are joined.
  void draw_keypoints(Value keypoints, cv::Size2d frame, Rgb color) {
    std::vector<std::optional<cv::Point>> points;
    for (const Value point : keypoints) {
      points.emplace_back();
      if (point.size() != 3 || !(point.at(2).number() >= kSeenScore)) continue;
      points.back() = at(point.at(0).number() / frame.width, point.at(1).number() / frame.height);
    }
    if (points.size() == kPersonKeypoints) {
      for (const auto& [first, second] : kLimbs) {
        const std::optional<cv::Point> from = points[first];
        const std::optional<cv::Point> to = points[second];
        if (from && to) cv::line(picture_, *from, *to, scalar(color), text_weight_, cv::LINE_AA);
      }
    }
    for (const std::optional<cv::Point>& point : points) {
      if (point) cv::circle(picture_, *point, stroke_ + 1, scalar(color), cv::FILLED, cv::LINE_AA);
    }
  }

  static cv::Scalar scalar(Rgb color) { return cv::Vec3b(color.data()); }

  /// What is outside the picture, or no number, comes to lie on its edge.
  cv::Point at(double x, double y) const {
    const auto pixel = [](double fraction, int side) {
      return cvRound(std::fmin(std::fmax(fraction * side, 0), side - 1));
    };
    return {pixel(x, picture_.cols), pixel(y, picture_.rows)};
  }
  cv::Point at(const Figures::Point& point) const { return at(point[0], point[1]); }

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

/// Whether another stage among `results` gives the objects of `stage` again, with more to them.
bool is_repeated(std::span<const StageInfo> stages, std::span<const StageResult> results,
                 std::string_view stage) {
  return std::ranges::any_of(stages, [&](const StageInfo& later) {
    return later.repeats == stage &&
           (std::ranges::count(results, later.name, &StageResult::stage) > 0 ||
            is_repeated(stages, results, later.name));
  });
}

}  // namespace

void annotate(cv::Mat& picture, const SourceInfo& source, std::span<const StageResult> results) {
  Pen pen(picture);
  const CurrentStages::List stages = source.stages.get();
  for (const StageInfo& stage : *stages) {
    const std::optional<Figures>& figures = stage.outline.figures;
    if (!figures) continue;
    for (const Figures::Zone& zone : figures->zones) pen.draw_zone(zone);
    for (const Figures::Line& line : figures->lines) pen.draw_line(line);
  }

  for (const auto& [stage, data] : results) {
    if (data["objects"] && !is_repeated(*stages, results, stage)) pen.draw_objects(data);
  }
}

void mark_object(cv::Mat& picture, Value object, cv::Size frame) {
  Pen(picture).draw_object(object, frame);
}

}  // namespace penstock
