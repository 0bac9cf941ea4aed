#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/api/setting.hpp"

namespace penstock {

/// The lines and zones that a stage watches. Pictures draw them, and the status page edits them.
struct Figures {
  /// In fractions of the upright frame.
  using Point = std::array<double, 2>;

  struct Line {
    std::string name;
    Point from{};
    Point to{};
    std::vector<std::string> classes;  ///< The labels that count; if empty, all.
    std::string to_left;               ///< That direction's name, if it has one.
    std::string to_right;
  };

  struct Zone {
    std::string name;
    std::vector<Point> polygon;
    double min_dwell_s = 0;
    std::vector<std::string> classes;
  };

  std::vector<Line> lines;
  std::vector<Zone> zones;
};

/// What a stage tells other stages, sinks and the status page about its work for one source.
struct Outline {
  std::optional<Figures> figures;
  /// Of a stage that adds tracks: for how long one that is out of sight may still come back.
  std::optional<double> track_memory_s;
};

/// One stage of a source's pipeline.
struct StageInfo {
  std::string name;
  std::string type;
  Setting params;  ///< With the source's overrides in it.
  /// The earlier stage whose objects it gives again with more to them, or "".
  std::string repeats;
  Outline outline;
};

/// A source's stages, each after those that it reads. A reload may replace them while the source
/// runs, so a reader takes the list as it is now, and may keep that. Any thread may call these.
class CurrentStages {
 public:
  using List = std::shared_ptr<const std::vector<StageInfo>>;

  CurrentStages() = default;
  explicit CurrentStages(std::vector<StageInfo> stages) { set(std::move(stages)); }
  CurrentStages(const CurrentStages& other) : list_(other.get()) {}
  CurrentStages& operator=(const CurrentStages& other) {
    if (this != &other) set(*other.get());
    return *this;
  }
  ~CurrentStages() = default;

  List get() const {
    const std::lock_guard lock(mutex_);
    return list_;
  }

  void set(std::vector<StageInfo> stages) {
    List next = std::make_shared<std::vector<StageInfo>>(std::move(stages));
    const std::lock_guard lock(mutex_);
    list_.swap(next);
  }

 private:
  mutable std::mutex mutex_;
  List list_ = std::make_shared<std::vector<StageInfo>>();
};

}  // namespace penstock
