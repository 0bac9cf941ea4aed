#pragma once

#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "pipeline/runtime/runtime.hpp"
#include "tests/bench/harness/scene.hpp"
#include "tests/bench/rtsp/clip.hpp"

namespace penstock::bench {

/// How the scene is encoded for them.
inline constexpr VideoMode kSceneMode{kSceneWidth, kSceneHeight, 30, 4000};

/// Real `video` sources, named 0, 1 and so on, through the stages of `motion_load`.
class VideoSources {
 public:
  /// On the sink's thread, for each record, with the number of its frame by `pts`.
  using Take = std::function<void(std::size_t source, std::int64_t frame)>;

  /// Returns once every source has had a frame processed.
  VideoSources(const Context& context, const std::vector<Setting::Table>& sources, Take take);
  VideoSources(const VideoSources&) = delete;
  VideoSources& operator=(const VideoSources&) = delete;
  ~VideoSources();

  std::uint64_t processed() const;
  /// For any reason, with the frames that never arrived.
  std::uint64_t lost() const;
  /// Throws if a source has failed, or a record has had no box on the scene's block.
  void check() const;

 private:
  class CheckingSink;

  std::atomic<std::uint64_t> wrong_ = 0;
  Runtime runtime_{{}};
  std::vector<std::shared_ptr<Attachment>> attachments_;
  std::vector<std::jthread> threads_;
};

}  // namespace penstock::bench
