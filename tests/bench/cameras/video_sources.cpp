#include "tests/bench/cameras/video_sources.hpp"

#include <cmath>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "tests/plugins/make_plugin.hpp"

namespace penstock::bench {

class VideoSources::CheckingSink final : public Sink {
 public:
  CheckingSink(VideoSources& owner, Take take) : owner_(owner), take_(std::move(take)) {}

  std::size_t write(std::span<const Record> records) override {
    for (const Record& record : records) {
      const std::int64_t frame = std::llround(to_seconds(record.pts_ns) * kSceneMode.fps);
      if (!has_box_on_block(record, frame)) ++owner_.wrong_;
      if (take_) take_(std::stoul(record.source->name), frame);
    }
    return records.size();
  }

 private:
  VideoSources& owner_;
  Take take_;
};

VideoSources::VideoSources(const Context& context, const std::vector<Setting::Table>& sources,
                           Take take) {
  runtime_.add_sink({.name = "bench", .inputs = {{"bench", "motion"}}},
                    std::make_unique<CheckingSink>(*this, std::move(take)));
  Pipeline& pipeline = runtime_.add_pipeline(
      {.name = "bench"},
      test::build_graph(context.registry, {.kind = Kind::video}, motion_stages()), context.device);
  for (const Setting::Table& params : sources) {
    attachments_.push_back(
        pipeline.attach({.info = {.name = std::to_string(attachments_.size()), .type = "video"}}));
    threads_.emplace_back([source = make_plugin(context.registry.sources().at("video"), params),
                           &attachment = *attachments_.back()](const std::stop_token& stop) {
      try {
        source->run(attachment, stop);
        attachment.detach(SourceState::ended, "it has ended");
      } catch (const SourceError& error) {
        attachment.detach(error.state, error.what());
      }
    });
  }
  const std::int64_t deadline_ns = steady_ns() + kStartLimitNs;
  for (const auto& attachment : attachments_) {
    const auto has_started = [&] {
      const SourceStats stats = attachment->stats();
      return stats.processed > 0 || stats.state > SourceState::up;
    };
    wait_until(has_started, deadline_ns,
               concat("source ", attachment->info().name, " did not start"));
  }
}

VideoSources::~VideoSources() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
  runtime_.drain(std::chrono::seconds(10));
}

std::uint64_t VideoSources::processed() const {
  std::uint64_t sum = 0;
  for (const auto& attachment : attachments_) sum += attachment->stats().processed;
  return sum;
}

std::uint64_t VideoSources::lost() const {
  std::uint64_t sum = 0;
  for (const auto& attachment : attachments_) {
    const SourceStats stats = attachment->stats();
    sum += total_dropped(stats) + stats.missing;
  }
  return sum;
}

void VideoSources::check() const {
  for (const auto& attachment : attachments_) {
    if (const SourceStats stats = attachment->stats(); stats.state != SourceState::up) {
      throw std::runtime_error(concat("source ", attachment->info().name, ": ", stats.detail));
    }
  }
  if (wrong_ > 0) throw std::runtime_error(concat(wrong_.load(), " records were wrong"));
}

}  // namespace penstock::bench
