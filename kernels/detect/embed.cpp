#include "kernels/detect/embed.hpp"

#include <cmath>
#include <span>

namespace penstock::kernels {

void embed_cpu(const EmbedArgs& args) {
  for (const auto& [numbers, result] : std::span(args.table.entries, *args.table.count)) {
    float squares = 0;
    for (int i = 0; i < args.size; ++i) squares += numbers[i] * numbers[i];
    const float length = std::sqrt(squares);
    const bool has_length = std::isfinite(length) && length > 0;
    for (int i = 0; i < args.size; ++i) result[i] = has_length ? numbers[i] / length : 0;
  }
}

}  // namespace penstock::kernels
