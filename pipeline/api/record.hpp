#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/data.hpp"
#include "pipeline/api/item.hpp"
#include "pipeline/api/outline.hpp"

namespace penstock {

/// The stage name of the records that report on a source itself.
inline constexpr std::string_view kHealthStage = "health";

class FileProgress;
class SourceHandle;

/// Fixed from attach to detach, apart from its `stages`.
struct SourceInfo {
  std::string name;
  std::string type;
  std::string pipeline;
  std::map<std::string, std::string> labels;
  /// For samples: empty, or a name for each channel.
  std::vector<std::string> channel_names;
  /// For samples: what a raw count is multiplied by. Empty, one for all channels, or one for each.
  std::vector<double> scale;
  /// The video sources that are recorded for this one's events. Empty stands for itself.
  std::vector<std::string> cameras;
  /// Drawn at random at each attach, which makes record ids unique across restarts.
  std::uint64_t instance = 0;
  CurrentStages stages;
  /// It can be locked wherever this object is in reach.
  std::weak_ptr<SourceHandle> handle;
  /// The runtime's own. Null unless the source is a file whose reading can be taken up again.
  std::shared_ptr<FileProgress> progress;
};

/// A source as a sink may keep it, also past its end. Any thread may call these.
class SourceHandle {
 public:
  virtual ~SourceHandle() = default;

  virtual const SourceInfo& info() const = 0;
  /// The `time` of the last item whose records are all in the sinks' queues; 0 before the first.
  virtual std::int64_t delivered_time_ns() const = 0;
};

/// One access unit of a video source's compressed stream. They come in the order of decoding.
struct Packet {
  std::vector<std::byte> bytes;
  /// GStreamer caps, as text. Packets that can go in one file share the object, so a reconnect, a
  /// loop or a jump in time gives a new one.
  std::shared_ptr<const std::string> caps;
  Orientation orientation = Orientation::upright;
  std::int64_t pts_ns = 0;             ///< That of the item which it becomes.
  std::int64_t time_ns = 0;            ///< Likewise.
  std::optional<std::int64_t> dts_ns;  ///< On the same timeline, so it may be negative.
  bool is_keyframe = false;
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
  std::uint64_t number = 0;  ///< Tells the source's records apart; the second half of the id.
  std::uint64_t seq = 0;
  std::int64_t pts_ns = 0;
  std::int64_t time_ns = 0;
  Value data;
  /// Null unless the sink asks for frames. Input that drops goes without while the sink holds as
  /// many as it asked for. The records of an item share one.
  Ref<Frame> frame;
  /// The first half of the id, which a file keeps when it is read again. 0 stands for the source's
  /// `instance`.
  std::uint64_t series = 0;
  bool is_live = false;  ///< Otherwise it is of a file, and must not make way for another.
  /// For a sink that `wants_json`: the record as JSON, with a line break. It may be empty all the
  /// same, and `append_json` serves either way.
  std::string_view json_line;
};

/// One frame, with what the stages gave for it.
struct Snapshot {
  Ref<Frame> frame;
  DataWriter records;  ///< Their `data` in the order of the stages, each with its stage as its key.
};

}  // namespace penstock
