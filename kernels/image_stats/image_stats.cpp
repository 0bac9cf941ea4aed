#include "kernels/image_stats/image_stats.hpp"

#include <opencv2/core/cvdef.h>
#include <span>

#include "kernels/image_stats/pixel.hpp"

namespace penstock::kernels {
namespace {

template <class T>
void sum_pictures(const ImageStatsArgs& args) {
  // Copies, which the compiler knows that no store to a picture can change.
  const Picture picture = args.picture;
  for (const ImageStatsEntry entry : std::span(args.table.entries, *args.table.count)) {
    const Rect& content = entry.content;
    ImageSums sums;
    for (int y = content.y; y < content.y + content.height; ++y) {
      for (int x = content.x; x < content.x + content.width; ++x) {
        add_pixel<T>(picture, entry, x, y, sums);
      }
    }
    *entry.result = {sums};
  }
}

}  // namespace

void image_stats_cpu(const ImageStatsArgs& args) {
  constexpr std::array kByElement{sum_pictures<std::uint8_t>, sum_pictures<cv::float16_t>,
                                  sum_pictures<float>};
  kByElement[static_cast<int>(args.picture.element)](args);
}

}  // namespace penstock::kernels
