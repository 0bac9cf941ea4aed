#include "kernels/decode/to_nv12.hpp"

namespace penstock::kernels {

void to_nv12_cpu(const ToNv12Args& args) {
  const ToNv12Args own = args;  // The bytes written cannot alias a copy, so the loops vectorise.
  for (int row = 0; row < own.rows(); ++row) {
    auto* to = reinterpret_cast<std::uint8_t*>(own.to) + std::size_t{1} * row * own.pitch();
    const int bytes = row < own.height ? own.width : own.width + own.width % 2;
    for (int x = 0; x < bytes; ++x) to[x] = nv12_byte(own, x, row);
  }
}

}  // namespace penstock::kernels
