#include "plugins/sinks/clips/recorder.hpp"

#include <algorithm>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/record_json.hpp"
#include "plugins/sinks/clips/mp4_file.hpp"
#include "plugins/sinks/clips/sample_file.hpp"
#include "plugins/sinks/count_loss.hpp"

namespace penstock {
namespace {

/// How late an event may be, and how long a camera may be silent.
constexpr std::int64_t kSlackNs = 10 * kNsPerSecond;
constexpr std::int64_t kLongestClipNs = 600 * kNsPerSecond;
constexpr std::int64_t kRetryNs = kNsPerSecond;
constexpr std::size_t kMaxWaitingEvents = 1 << 16;
constexpr std::size_t kMaxListedEvents = 1000;

/// A sensor is also silent while it fills a block.
std::int64_t slack_ns(const Backlog::State& stream) {
  return kSlackNs + stream.block_ns;
}

}  // namespace

Recorder::Recorder(std::string camera, const ClipOptions& options, ClipStore& store,
                   DiskWatch& disk, SinkHost& host)
    : camera_(std::move(camera)),
      options_(options),
      store_(store),
      disk_(disk),
      host_(host),
      backlog_(options.buffer_bytes) {}

void Recorder::add_event(const Record& record, std::int64_t time_ns,
                         const std::shared_ptr<const Progress>& origin) {
  has_files_ = has_files_ || !record.is_live;
  if (const Backlog::State stream = backlog_.state();
      stream.has_samples && stream.is_of(*record.source) && record.stage != kHealthStage) {
    most_lag_ns_ = std::max(most_lag_ns_, origin->settled_ns - time_ns);
  }
  if (events_.size() == kMaxWaitingEvents) advance();
  if (events_.size() == kMaxWaitingEvents) {
    count_loss(host_, 1, !record.is_live);
    log_loss(concat(kMaxWaitingEvents, " events already wait for its video"));
    return;
  }
  std::string id;
  append_id(id, record);
  events_.emplace(time_ns, Event{std::move(id), origin, steady_ns()});
}

void Recorder::advance() {
  obstacle_.clear();
  if (!has_files_ && has_work()) store_.keep_disk_free(camera_);
  for (bool goes_on = true; goes_on && has_work();) {
    // Read before the packets: once it says that they have ended, they are all there.
    Backlog::State stream = backlog_.state();
    stream.has_ended = stream.has_ended || is_closing_;
    if (!stream.has_ended && steady_ns() < retry_ns_) return;
    try {
      goes_on = clip_ ? continue_clip(stream) : begin_clip(stream);
    } catch (const SinkWaits& error) {
      if (!has_files_ || is_closing_) {
        give_up_clip(error.what());
        continue;
      }
      if (!clip_->file) clip_.reset();
      obstacle_ = error.what();
      return;
    } catch (const std::exception& error) {
      give_up_clip(error.what());
    }
  }
}

void Recorder::close() {
  is_closing_ = true;
  advance();
}

void Recorder::excuse_silence() {
  if (has_files_) excused_ns_ = steady_ns();
}

void Recorder::trim(std::int64_t settled_ns) {
  const bool has_samples = backlog_.state().has_samples;
  // A sensor's event may have the time of the first of many samples that it was found in.
  if (has_samples) settled_ns -= kSlackNs + most_lag_ns_;
  if (!events_.empty()) settled_ns = std::min(settled_ns, events_.begin()->first);
  // Only a camera is recorded for other sources' events, which may be late.
  const std::int64_t kept_ns = has_samples ? 0 : options_.before_ns + kSlackNs;
  backlog_.forget(settled_ns - options_.before_ns, steady_ns() - kept_ns,
                  clip_ ? clip_->next_index : std::numeric_limits<std::uint64_t>::max());
}

bool Recorder::begin_clip(const Backlog::State& stream) {
  const auto& [time_ns, event] = *events_.begin();
  const auto start = event.resume_index ? backlog_.keyframe_from(*event.resume_index)
                                        : backlog_.keyframe_for(time_ns - options_.before_ns);
  const std::int64_t silent_ns =
      steady_ns() - std::max({event.arrival_ns, stream.arrival_ns, excused_ns_});
  if (!start && !stream.has_ended && silent_ns < options_.after_ns + slack_ns(stream)) return false;

  std::string lack;
  if (start && start->time_ns <= time_ns + options_.after_ns) {
    if (start->packet) lack = why_unfit_for_clips(*start->packet->caps);
  } else if (stream.has_samples) {
    lack = "its samples of that time are no longer in buffer_mb";
  } else if (stream.source || start) {
    lack = "it sent no video at that time, or buffer_mb does not reach back to a keyframe";
  } else {
    lack =
        "it has sent no compressed video (a raw source needs the video sink, and a sensor needs "
        "cameras or save_samples)";
  }
  if (!lack.empty()) {
    if (!event.resume_index) {
      // A camera may have had nothing to record, but a sensor's samples were there.
      count_loss(host_, 1, has_files_ && stream.has_samples);
      log_loss(lack);
    }
    events_.erase(events_.begin());
    return true;
  }

  clip_ = Clip{.end_ns = start->time_ns,
               .earliest_ns = std::min(time_ns, start->time_ns),
               .latest_ns = time_ns,
               .source = backlog_.state().source};
  if (start->packet) {
    clip_->file =
        std::make_unique<Mp4File>(store_, camera_, *start->packet, stream.cadence, has_files_);
  } else {
    clip_->file = std::make_unique<SampleFile>(store_, *start->block);
  }
  append(*start, stream.cadence);
  return true;
}

bool Recorder::continue_clip(const Backlog::State& stream) {
  Clip& clip = *clip_;
  clip.file->catch_up();
  if (clip.is_ending) {
    end_clip();
    return true;
  }
  const auto next = backlog_.packet_from(clip.next_index);
  const bool follows =
      next && next->index == clip.next_index && !next->begins_run && clip.file->takes(*next);
  // A frame that is shown before the last one would leave a hole, needed or not.
  if (follows && next->pts_ns < clip.file->last_pts_ns()) {
    append(*next, stream.cadence);
    return true;
  }

  const auto first = events_.begin();
  const bool belongs =
      first != events_.end() && first->first >= clip.earliest_ns && first->first <= clip.latest_ns;
  if (belongs && (clip.end_ns >= first->first + options_.after_ns || (!next && stream.has_ended))) {
    list_event(first->second);
    events_.erase(first);
    return true;
  }
  if (belongs && follows) {
    const bool is_full = clip.file->span_ns() >= kLongestClipNs || store_.is_crowded();
    if (!is_full || !clip.file->may_end_before(*next)) {
      append(*next, stream.cadence);
      return true;
    }
  }

  const auto may_add_events = [&](const auto& origin) {
    return origin->settled_ns < clip.latest_ns;
  };
  const bool expects_more = (!next && !stream.has_ended) ||
                            (events_.empty() && std::ranges::any_of(clip.origins, may_add_events));
  const bool is_idle =
      steady_ns() - std::max(clip.written_ns, excused_ns_) >= options_.before_ns + slack_ns(stream);
  if (expects_more && !is_idle && !is_closing_) return false;
  if (belongs && next && next->index != clip.next_index) {
    log(LogLevel::warn, "sink ", host_.name(), ": ", next->index - clip.next_index,
        next->packet ? " frames" : " blocks", " are missing after ", clip.file->path().string(),
        ", since more than buffer_mb waited to be written");
  }
  end_clip();
  return true;
}

void Recorder::append(const Backlog::Entry& entry, const Cadence& cadence) {
  Clip& clip = *clip_;
  clip.file->add(entry, cadence);
  clip.next_index = entry.index + 1;
  clip.written_ns = steady_ns();
  clip.end_ns = std::max(clip.end_ns, entry.time_ns);
  clip.latest_ns = std::max(clip.latest_ns, clip.end_ns + options_.before_ns);
}

void Recorder::list_event(const Event& event) {
  if (++clip_->events <= kMaxListedEvents) clip_->event_ids.push_back(event.id);
  clip_->origins.insert(event.origin);
}

void Recorder::end_clip() {
  Clip& clip = *clip_;
  clip.is_ending = true;
  clip.file->finish();
  if (has_files_) {
    host_.note_completed(clip.file->path());
    const std::filesystem::path sidecar = ClipStore::sidecar_of(clip.file->path());
    if (!sidecar.empty()) host_.note_completed(sidecar);
  }
  const auto last = events_.upper_bound(clip.latest_ns);
  for (auto each = events_.lower_bound(clip.earliest_ns); each != last; ++each) {
    list_event(each->second);
    each->second.resume_index = clip.next_index;
  }
  announce();
  clip_.reset();
  has_failed_ = false;
  loss_log_.reset();
}

void Recorder::announce() {
  const Clip& clip = *clip_;
  DataWriter data;
  data.open_table();
  data.add("event", "clip");
  data.add("path", clip.file->path().string());
  data.add("duration_s", to_seconds(clip.file->span_ns()));
  if (clip.file->missing() > 0) data.add("missing", clip.file->missing());
  data.open_list("event_ids");
  for (const std::string& id : clip.event_ids) data.push(id);
  data.close();
  if (clip.events > kMaxListedEvents) data.add("omitted", clip.events - kMaxListedEvents);
  data.close();
  host_.announce(clip.source->info(), *data.begin());
}

/// What has been written stays, and plays like a clip that a crash cut short.
void Recorder::give_up_clip(const std::string& cause) {
  const auto first = events_.lower_bound(clip_->earliest_ns);
  const auto last = events_.upper_bound(clip_->latest_ns);
  count_loss(host_, clip_->events + std::distance(first, last), has_files_);
  log_loss(cause);
  events_.erase(first, last);
  clip_.reset();
  retry_ns_ = steady_ns() + kRetryNs;
  has_failed_ = disk_.check();
}

void Recorder::log_loss(const std::string& cause) {
  if (!loss_log_.is_due()) return;
  log(LogLevel::error, "sink ", host_.name(), " has no clip of source ", camera_, ": ", cause);
}

}  // namespace penstock
