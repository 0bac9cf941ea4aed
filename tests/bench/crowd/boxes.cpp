#include "tests/bench/crowd/boxes.hpp"

#include <cmath>
#include <numbers>
#include <random>

#include "tests/bench/harness/scene.hpp"

namespace penstock::bench {
namespace {

constexpr std::size_t kWalkItems = 120;
constexpr std::size_t kCrowdItems = 61;

using Corners = std::array<double, 4>;

DataWriter record_of(const std::vector<Corners>& boxes) {
  DataWriter data;
  data.open_table();
  data.add("width", kSceneWidth);
  data.add("height", kSceneHeight);
  data.open_list("objects");
  for (const Corners& box : boxes) {
    data.open_table();
    data.open_list("box");
    for (const double edge : box) data.push(static_cast<float>(edge));
    data.close();
    data.add("label", "person");
    data.add("score", 0.9F);
    data.close();
  }
  data.close_all();
  return data;
}

}  // namespace

std::vector<DataWriter> make_walkers() {
  std::vector<DataWriter> items;
  for (std::size_t item = 0; item < kWalkItems; ++item) {
    std::vector<Corners> boxes;
    for (std::size_t walker = 0; walker < kWalkers; ++walker) {
      const double turns =
          static_cast<double>(item) / kWalkItems + static_cast<double>(walker) / kWalkers;
      const double x = kSceneWidth / 2.0 + 200 * std::sin(2 * std::numbers::pi * turns);
      const double y = 140 + 200 * static_cast<double>(walker);
      boxes.push_back({x - 50, y - 80, x + 50, y + 80});
    }
    items.push_back(record_of(boxes));
  }
  return items;
}

std::vector<DataWriter> make_crowd() {
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same crowd in every run.
  std::uniform_real_distribution<double> spread(-30, 30);
  std::uniform_real_distribution<double> jitter(-10, 10);
  std::vector<Corners> homes(kCrowdBoxes);
  for (Corners& home : homes) {
    const double x = kSceneWidth / 2.0 + spread(random);
    const double y = kSceneHeight / 2.0 + spread(random);
    home = {x - 100, y - 200, x + 100, y + 200};
  }
  std::vector<DataWriter> items;
  for (std::size_t item = 0; item < kCrowdItems; ++item) {
    std::vector<Corners> boxes = homes;
    for (Corners& box : boxes) {
      for (double& edge : box) edge += jitter(random);
    }
    items.push_back(record_of(boxes));
  }
  return items;
}

}  // namespace penstock::bench
