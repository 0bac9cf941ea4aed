#include "plugins/stages/detect/outlines.hpp"

#include <algorithm>
#include <opencv2/imgproc.hpp>
#include <span>
#include <vector>

#include "kernels/detect/details.hpp"

namespace penstock {
namespace {

using kernels::Details;
using kernels::MaskPlace;

/// In cells: just over the height of the steps that a straight edge has among them.
constexpr double kStraightEnough = 0.99;

/// Through the corners of the cells, so that it goes around the mask and not through its rim.
std::vector<cv::Point> outline_of(const MaskPlace& place, const std::uint8_t* bits) {
  cv::Mat_<std::uint8_t> corners(place.rows + 1, place.columns + 1, std::uint8_t{0});
  for (int y = 0; y < place.rows; ++y) {
    for (int x = 0; x < place.columns; ++x) {
      if ((bits[y * place.row_bytes() + x / 8] >> x % 8 & 1) == 0) continue;
      corners(y, x) = corners(y, x + 1) = corners(y + 1, x) = corners(y + 1, x + 1) = 1;
    }
  }
  std::vector<std::vector<cv::Point>> parts;
  cv::findContours(corners, parts, cv::RETR_EXTERNAL, cv::CHAIN_APPROX_SIMPLE);
  if (parts.empty()) return {};
  const auto largest =
      std::ranges::max_element(parts, {}, [](const auto& part) { return cv::contourArea(part); });
  std::vector<cv::Point> simple;
  cv::approxPolyDP(*largest, simple, kStraightEnough, true);
  // What is only a cell or two wide would come to a line.
  return cv::contourArea(simple) < 0.9 * cv::contourArea(*largest) ? *largest : simple;
}

void write_mask(const kernels::Head& head, const kernels::DetectSource& source,
                const kernels::DetectResult& result, int object, DataWriter& data) {
  const MaskPlace& place = Details::places(result)[object];
  const std::vector<cv::Point> outline = outline_of(place, Details::bits(result, place));
  if (outline.empty()) return;
  const kernels::Box& box = result.objects[object].box;
  const kernels::Corner cell = cell_size(head, source);
  data.open_list("polygon");
  for (const cv::Point& corner : outline) {
    const auto x = static_cast<float>(place.left + corner.x * place.step);
    const auto y = static_cast<float>(place.top + corner.y * place.step);
    data.open_list();
    data.push(std::clamp(kernels::tidy(x * cell.x + source.offset_x), box.x1, box.x2));
    data.push(std::clamp(kernels::tidy(y * cell.y + source.offset_y), box.y1, box.y2));
    data.close();
  }
  data.close();
}

}  // namespace

void write_outline(const kernels::Head& head, const kernels::DetectSource& source,
                   const kernels::DetectResult& result, int object, DataWriter& data) {
  const Details details(head);
  if (details.mask_bytes() > 0) write_mask(head, source, result, object, data);
  if (details.points_each() == 0) return;
  const bool are_corners = head.angle.count > 0;
  data.open_list(are_corners ? "polygon" : "keypoints");
  for (const auto& point : std::span(details.points(result, object), details.points_each())) {
    data.open_list();
    data.push(point.x);
    data.push(point.y);
    if (!are_corners) data.push(point.score);
    data.close();
  }
  data.close();
}

}  // namespace penstock
