#include "plugins/sources/video/raw/packet_ledger.hpp"

#include <algorithm>
#include <vector>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/stamps.hpp"
#include "plugins/sources/video/frame_format.hpp"
#include "plugins/sources/video/packet_formats.hpp"

namespace penstock::gst {
namespace {

// They bound a stream that gives no frame for long.
constexpr std::size_t kMaxEntries = 4096;
constexpr std::size_t kMaxUntappedBytes = 64 << 20;
/// No codec shows a frame later than this many packets after its own.
constexpr std::uint64_t kMaxReorder = 64;

/// Decoders and converters pass a reference timestamp on from a buffer to what they make of it.
/// This names the kind whose two numbers are an `Origin`.
GstCaps* origin_reference() {
  static GstCaps* const caps = gst_caps_new_empty_simple("timestamp/x-penstock-origin");
  return caps;
}

void set_origin(GstBuffer* buffer, const Origin& origin) {
  if (auto* earlier = gst_buffer_get_reference_timestamp_meta(buffer, origin_reference())) {
    gst_buffer_remove_meta(buffer, &earlier->parent);
  }
  gst_buffer_add_reference_timestamp_meta(buffer, origin_reference(), origin.packet, origin.ledger);
}

}  // namespace

std::optional<Origin> origin_of(GstBuffer* buffer) {
  const auto* meta = gst_buffer_get_reference_timestamp_meta(buffer, origin_reference());
  if (!meta) return std::nullopt;
  return Origin{.ledger = meta->duration, .packet = meta->timestamp};
}

PacketLedger::PacketLedger(Playback& playback, Ingest& ingest, GstElement* decoder,
                           std::size_t index)
    : playback_(playback), ingest_(ingest), index_(index) {
  const Handle<GstPad> input = pad_of(decoder, "sink");
  playback.probe(input.get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, [this](GstPadProbeInfo* info) {
    on_event(gst_pad_probe_info_get_event(info));
    return GST_PAD_PROBE_OK;
  });
  playback.probe(input.get(), GST_PAD_PROBE_TYPE_BUFFER,
                 [this, pad = input.get()](GstPadProbeInfo* info) { return on_packet(pad, info); });
  // Here and not at the sink, since a `launch` may thin frames out on purpose.
  playback.probe(pad_of(decoder, "src").get(), GST_PAD_PROBE_TYPE_BUFFER,
                 [this](GstPadProbeInfo* info) {
                   const auto origin = origin_of(gst_pad_probe_info_get_buffer(info));
                   const std::scoped_lock lock(mutex_);
                   Entry* entry = origin ? find(origin->packet) : nullptr;
                   if (entry && entry->fate == Fate::open) entry->fate = Fate::decoded;
                   return GST_PAD_PROBE_OK;
                 });
}

void PacketLedger::on_event(GstEvent* event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) gst_event_copy_segment(event, &segment_);
  if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS) return;
  check_size(caps_of(event));  // Before the decoder makes room for such a picture.
  caps_ =
      std::make_shared<const std::string>(Handle<gchar>(gst_caps_to_string(caps_of(event))).get());
}

GstPadProbeReturn PacketLedger::on_packet(GstPad* pad, GstPadProbeInfo* info) {
  GstBuffer* buffer = gst_pad_probe_info_get_buffer(info);
  if (playback_.is_live() && !queue_) {
    queue_.emplace(playback_, pad, buffer);
    return GST_PAD_PROBE_DROP;
  }
  const bool skips = queue_ && queue_->skips_next();
  Entry entry{.number = packets_++,
              .stamp_ns = running_time_of(buffer->pts, segment_),
              .decode_stamp_ns = running_time_of(buffer->dts, segment_),
              .is_keyframe = is_keyframe(buffer),
              .is_whole_picture = caps_ && caps_->starts_with("image/jpeg"),
              .follows_break = continuity_.breaks_at(buffer),
              .read_ns = steady_ns(),
              .fate = skips ? Fate::skipped : Fate::open,
              .untapped = caps_ && ingest_.media().wants_packets() ? copy_of(buffer) : nullptr};
  entry.is_damaged = is_damaged_ = !entry.is_keyframe && (is_damaged_ || entry.follows_break);
  info->data = buffer = gst_buffer_make_writable(buffer);
  set_origin(buffer, {index_, entry.number});

  const std::scoped_lock lock(mutex_);
  if (entry.untapped) untapped_bytes_ += entry.untapped->bytes.size();
  entries_.push_back(std::move(entry));
  while (entries_.size() > kMaxEntries || untapped_bytes_ > kMaxUntappedBytes) {
    take_untapped(entries_.front());
    if (entries_.front().fate == Fate::skipped) ++forgotten_skips_;
    entries_.pop_front();
  }
  return skips ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
}

std::shared_ptr<Packet> PacketLedger::copy_of(GstBuffer* buffer) const {
  auto packet = std::make_shared<Packet>();
  packet->bytes.resize(gst_buffer_get_size(buffer));
  gst_buffer_extract(buffer, 0, packet->bytes.data(), packet->bytes.size());
  packet->caps = caps_;
  packet->is_keyframe = is_keyframe(buffer);
  return packet;
}

std::optional<std::int64_t> PacketLedger::stamp_of_packet(std::uint64_t packet) {
  const std::scoped_lock lock(mutex_);
  const Entry* entry = find(packet);
  return entry ? entry->stamp_ns : std::nullopt;
}

std::pair<std::int64_t, bool> PacketLedger::history_of(std::uint64_t packet) {
  const std::scoped_lock lock(mutex_);
  const Entry* entry = find(packet);
  return entry ? std::pair(entry->read_ns, entry->is_damaged) : std::pair(steady_ns(), false);
}

void PacketLedger::tap(std::uint64_t packet, const Anchor& anchor) {
  if (anchor.restarts) tapped_caps_.reset();
  std::vector<std::shared_ptr<Packet>> due;
  {
    const std::scoped_lock lock(mutex_);
    for (Entry& entry : entries_) {
      if (entry.number > packet) break;
      std::shared_ptr<Packet> each = take_untapped(entry);
      if (!each) continue;
      // What comes before a series' keyframe belongs to the last series, or cannot be decoded.
      if (!tapped_caps_ && each->is_keyframe) due.clear();
      const std::int64_t ahead_ns =
          entry.stamp_ns && anchor.stamp_ns ? *entry.stamp_ns - *anchor.stamp_ns : 0;
      each->pts_ns = anchor.pts_ns + ahead_ns;
      each->time_ns = anchor.time_ns + ahead_ns;
      if (entry.stamp_ns && entry.decode_stamp_ns) {
        each->dts_ns = each->pts_ns - (*entry.stamp_ns - *entry.decode_stamp_ns);
      }
      each->orientation = anchor.orientation;
      due.push_back(std::move(each));
    }
  }
  for (const std::shared_ptr<Packet>& each : due) {
    if (std::string text =
            concat(*each->caps, each->caps->starts_with("image/") ? anchor.width : 0);
        !tapped_caps_ || tapped_text_ != text) {
      tapped_text_ = std::move(text);
      const Handle<GstCaps> caps(gst_caps_from_string(each->caps->c_str()));
      tapped_caps_ = std::make_shared<const std::string>(
          caps_for_recording(caps.get(), anchor.width, anchor.height));
    }
    each->caps = tapped_caps_;
    ingest_.media().tap(each);
  }
}

media::Evidence PacketLedger::settle(std::uint64_t packet) {
  const std::scoped_lock lock(mutex_);
  media::Evidence evidence{.skipped = std::exchange(forgotten_skips_, 0)};
  Entry* shown = find(packet);
  if (!shown) return evidence;
  shown->fate = Fate::settled;
  for (Entry& entry : entries_) {
    if (entry.number > packet) break;
    evidence.broke |= std::exchange(entry.follows_break, false);
    const bool is_stamped = entry.stamp_ns && shown->stamp_ns;
    const bool is_passed = (is_stamped && *entry.stamp_ns <= *shown->stamp_ns) ||
                           shown->is_keyframe || entry.number + kMaxReorder < packet;
    if (entry.fate != Fate::skipped && !is_passed) continue;
    const Fate fate = std::exchange(entry.fate, Fate::settled);
    if (fate == Fate::skipped) ++evidence.skipped;
    if (fate == Fate::open) ++(entry.is_whole_picture ? evidence.undecodable : evidence.barren);
  }
  while (!entries_.empty() && entries_.front().fate == Fate::settled) entries_.pop_front();
  return evidence;
}

PacketLedger::Entry* PacketLedger::find(std::uint64_t packet) {
  if (entries_.empty() || packet - entries_.front().number >= entries_.size()) return nullptr;
  return &entries_[packet - entries_.front().number];
}

std::shared_ptr<Packet> PacketLedger::take_untapped(Entry& entry) {
  if (entry.untapped) untapped_bytes_ -= entry.untapped->bytes.size();
  return std::move(entry.untapped);
}

}  // namespace penstock::gst
