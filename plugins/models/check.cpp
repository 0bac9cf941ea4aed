#include "plugins/models/check.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <numeric>
#include <random>

namespace penstock {
namespace {

/// Of the whole output, as a root mean square. It finds what is wrong with the large numbers.
constexpr double kMostError = 0.03;
/// Of one number, against its own size and the usual one. It finds what is wrong with the small
/// ones, such as scores beside boxes.
constexpr double kMostOwnError = 0.1;
/// A threshold inside a model may fall either way for a few.
constexpr double kMostStrays = 0.01;
constexpr double kNegligible = 1e-3;
constexpr double kFew = 0.05;
constexpr unsigned kAttempts = 4;

using Random = std::minstd_rand;

float between(Random& random, float low, float high) {
  return std::uniform_real_distribution(low, high)(random);
}

/// By channel, row and column, from 0 to 1.
Floats draw_picture(const Shape& shape, Random& random) {
  constexpr int kShapes = 24;
  const std::size_t pixels = std::size_t{shape.width} * shape.height;
  Floats levels(pixels * shape.channels(), 0.45F);
  for (int drawn = 0; drawn < kShapes; ++drawn) {
    const float reach = 0.6F / std::sqrt(static_cast<float>(drawn + 1));
    const std::array centre{between(random, 0, 1), between(random, 0, 1)};
    const std::array radii{between(random, 0.2F, 1) * reach, between(random, 0.2F, 1) * reach};
    const float grey = between(random, 0.2F, 0.8F);
    std::array<float, 3> color{};
    for (float& level : color) level = grey + between(random, -0.12F, 0.12F);
    for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
      const auto from_centre = [&](int axis, std::size_t place, std::uint32_t length) {
        return (static_cast<float>(place) / static_cast<float>(length) - centre[axis]) /
               radii[axis];
      };
      const float x = from_centre(0, pixel % shape.width, shape.width);
      const float y = from_centre(1, pixel / shape.width, shape.height);
      if (drawn % 2 == 0 ? x * x + y * y > 1 : std::max(std::abs(x), std::abs(y)) > 1) continue;
      for (std::size_t channel = 0; channel < shape.channels(); ++channel) {
        levels[channel * pixels + pixel] = color[channel] + 0.06F * x;
      }
    }
  }
  for (float& level : levels) level += between(random, -0.02F, 0.02F);
  return levels;
}

Floats picture_row(const Shape& shape, Layout layout, Random& random) {
  const Floats levels = draw_picture(shape, random);
  const std::size_t pixels = levels.size() / shape.channels();
  Floats row(levels.size());
  for (std::size_t at = 0; at < levels.size(); ++at) {
    const std::size_t channel = at / pixels;
    const float level = std::round(255 * levels[at]) / 255;
    row[layout == Layout::nchw ? at : at % pixels * shape.channels() + channel] =
        std::lerp(shape.black[channel], shape.white[channel], level);
  }
  return row;
}

Floats samples_row(std::size_t count, Random& random) {
  const float step = between(random, 0.05F, 1);
  Floats row(count);
  for (float phase = 0; float& sample : row) {
    sample = 0.4F * std::sin(phase += step) + between(random, -0.2F, 0.2F);
  }
  return row;
}

}  // namespace

std::vector<std::byte> trial_input(const FittedModel& model, std::size_t rows, unsigned attempt) {
  const Feed& feed = model.feed();
  std::vector<std::byte> bytes(rows * feed.row_bytes());
  Random random(1 + attempt);  // The same verdict at every start.
  for (std::size_t row = 0; row < rows; ++row) {
    const auto layout = feed.picture_layout();
    kernels::from_floats(layout ? picture_row(feed.given(), *layout, random)
                                : samples_row(count_of(feed.dims(1)), random),
                         model.input().number, &bytes[row * feed.row_bytes()]);
  }
  return bytes;
}

std::vector<Floats> outputs_of(const Model& model, std::byte* input, const Dims& dims) {
  std::vector<Floats> all;
  for (const Model::Output& output : model.run(input, dims)) {
    const kernels::Number number = model.outputs()[all.size()].number;
    kernels::to_floats(output.data, number, all.emplace_back(count_of(output.dims)));
  }
  return all;
}

void Difference::add(const std::string& output, const Difference& own) {
  if (own.text.empty() || (!text.empty() && (own.is_in_few || !is_in_few))) return;
  *this = {concat('"', output, "\" ", own.text), own.is_in_few};
}

Difference difference(std::span<const float> got, std::span<const float> expected) {
  if (got.size() != expected.size())
    return {concat("has ", got.size(), " numbers, not ", expected.size())};
  Floats sizes;
  for (const float number : expected) sizes.push_back(std::isfinite(number) ? std::abs(number) : 0);
  const auto middle = sizes.begin() + std::ssize(sizes) / 2;
  std::ranges::nth_element(sizes, middle);
  const double usual = *middle + kNegligible;
  std::vector<double> errors;
  double squares = 0;
  double strays = 0;
  for (std::size_t at = 0; at < got.size(); ++at) {
    if (!std::isfinite(expected[at])) continue;
    if (!std::isfinite(got[at])) return {"has numbers that are not finite"};
    const double error = std::abs(got[at] - expected[at]);
    const double size = std::abs(expected[at]);
    errors.push_back(error * error);
    squares += size * size + kNegligible * kNegligible;
    if (error > kMostOwnError * (size + usual)) ++strays;
  }
  const auto count = static_cast<double>(errors.size());
  const double allowed = kMostError * kMostError * squares;
  const double of_all = std::reduce(errors.begin(), errors.end());
  if (of_all <= allowed && strays <= kMostStrays * static_cast<double>(got.size())) return {};

  const auto worst = errors.end() - static_cast<std::ptrdiff_t>(kFew * count);
  std::ranges::nth_element(errors, worst);
  return {of_all > allowed
              ? concat("is off by ", std::setprecision(3), 100 * std::sqrt(of_all / squares), "%")
              : concat("is off by over ", 100 * kMostOwnError, "% in ", strays, " of ", got.size(),
                       " numbers"),
          std::reduce(errors.begin(), worst) <= allowed && strays <= kFew * count};
}

std::string lasting_difference(const std::function<Difference(unsigned attempt)>& compare) {
  Difference found = compare(0);
  for (unsigned attempt = 1; found.is_in_few && attempt < kAttempts; ++attempt) {
    found = compare(attempt);
  }
  return found.text;
}

}  // namespace penstock
