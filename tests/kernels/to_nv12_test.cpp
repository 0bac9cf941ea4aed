#include "kernels/decode/to_nv12.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "tests/kernels/twin_test.hpp"

namespace penstock::kernels {
namespace {

struct Layout {
  int bits, shift_x, shift_y;
  bool is_interleaved;
};

/// Seeded samples in rows that are padded to 16 bytes.
struct Samples {
  Samples(int columns, int rows, int its_bits)
      : bits(its_bits),
        pitch(divide_up(columns * (bits > 8 ? 2 : 1), 16) * 16),
        bytes(pitch * rows) {
    static std::minstd_rand random(3);
    for (std::size_t at = 0; at < bytes.size(); ++at) {
      bytes[at] = static_cast<std::uint8_t>(random() % (bits == 10 && at % 2 == 1 ? 4 : 256));
    }
  }

  /// On the scale of a byte.
  double at(int x, int y) const {
    const std::uint8_t* row = &bytes[y * pitch];
    return bits > 8 ? std::ldexp(row[2 * x] + 256 * row[2 * x + 1], 8 - bits) : row[x];
  }

  SamplePlane in(Memory& memory) const {
    return {reinterpret_cast<const std::byte*>(memory.copy_of(bytes)), pitch};
  }

  int bits;
  std::size_t pitch;
  std::vector<std::uint8_t> bytes;
};

using ToNv12 = TwinTest;
PENSTOCK_TEST_BOTH_TWINS(ToNv12);

TEST_P(ToNv12, RoundsAndAveragesEveryLayout) {
  for (const Layout& layout : {Layout{8, 1, 1, true},
                               {16, 1, 1, true},
                               {8, 0, 0, false},
                               {10, 1, 0, false},
                               {16, 0, 0, false},
                               {8, 2, 0, false}}) {
    for (const auto& [width, height] : {std::pair{1, 1}, {33, 17}, {640, 10}}) {
      SCOPED_TRACE(testing::Message() << layout.bits << ' ' << layout.shift_x << ' ' << width);
      const int step = layout.is_interleaved ? 2 : 1;
      const int columns = step * divide_up(width, 1 << layout.shift_x);
      const int rows = divide_up(height, 1 << layout.shift_y);
      const Samples luma(width, height, layout.bits);
      const Samples u(columns, rows, layout.bits);
      const Samples v(columns, rows, layout.bits);
      Memory memory(GetParam());
      ToNv12Args args{luma.in(memory),       u.in(memory), v.in(memory),
                      layout.is_interleaved, layout.bits,  layout.shift_x,
                      layout.shift_y,        width,        height};
      if (layout.is_interleaved) args.v.data = args.u.data + (layout.bits > 8 ? 2 : 1);
      args.to = memory.poisoned(args.nv12_bytes());
      memory.run(args, PENSTOCK_TWINS(to_nv12));

      const auto found = memory.read(reinterpret_cast<std::uint8_t*>(args.to), args.nv12_bytes());
      const auto byte_of = [](double value) { return std::min(std::lround(value), 255L); };
      for (int y = 0; y < height; ++y) {
        for (int x = 0; x < width; ++x) {
          ASSERT_EQ(found[y * args.pitch() + x], byte_of(luma.at(x, y)));
          if (x % 2 + y % 2 > 0) continue;
          for (const int channel : {0, 1}) {
            const Samples& plane = channel == 0 || layout.is_interleaved ? u : v;
            double sum = 0;
            for (const int column : {x, std::min(x + 1, width - 1)}) {
              for (const int row : {y, std::min(y + 1, height - 1)}) {
                sum += plane.at(step * (column >> layout.shift_x) + (step - 1) * channel,
                                row >> layout.shift_y);
              }
            }
            ASSERT_EQ(found[(height + y / 2) * args.pitch() + x + channel], byte_of(sum / 4));
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace penstock::kernels
