#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/data.hpp"
#include "pipeline/api/item.hpp"

namespace penstock {

/// The stage name of the records that report on a source itself.
inline constexpr std::string_view kHealthStage = "health";

/// Fixed from attach to detach.
struct SourceInfo {
  std::string name;
  std::string type;
  std::string pipeline;
  std::map<std::string, std::string> labels;
  /// For samples: empty, or a name for each channel.
  std::vector<std::string> channel_names;
  /// For samples: what a raw count is multiplied by. Empty, one for all channels, or one for each.
  std::vector<double> scale;
  /// Drawn at random at each attach, which makes record ids unique across restarts.
  std::uint64_t instance = 0;
};

/// The picture behind a record. Holding one keeps its slot out of the source's pool.
class Frame : public Counted {
 public:
  Item item;
  FrameFormat format;
};

/// One result for one item. Its views are valid during `Sink::write` only; `frame` may be kept.
struct Record {
  const SourceInfo* source = nullptr;
  std::string_view stage;
  std::uint64_t number = 0;  ///< Counts the source's records; with its `instance`, the id.
  std::uint64_t seq = 0;
  std::int64_t pts_ns = 0;
  std::int64_t time_ns = 0;
  Value data;
  /// Null unless the sink asks for frames and holds fewer than it asked for.
  Ref<Frame> frame;
};

}  // namespace penstock
