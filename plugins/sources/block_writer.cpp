#include "plugins/sources/block_writer.hpp"

#include <algorithm>
#include <cstring>
#include <set>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sample_encoding.hpp"

namespace penstock {
namespace {

std::string check_names(const Setting& names) {
  std::set<std::string> seen;
  for (const Setting& name : names.list()) {
    if (name.text().empty() || name.text() == "*") return "a name must be neither empty nor *";
    if (!seen.insert(name.text()).second) return concat('"', name.text(), "\" is there twice");
  }
  return "";
}

}  // namespace

std::vector<Param> channel_params() {
  return {
      Param::list("scale", "What samples are multiplied by: one number, or one for each channel.",
                  Param::real("", ""))
          .as(ParamRole::scale)
          .or_single()
          .range(1, kMaxChannels),
      Param::list("channel_names", "A name for each channel, for records, field paths and metrics.",
                  Param::text("", ""))
          .as(ParamRole::channel_names)
          .range(1, kMaxChannels)
          .check(check_names),
  };
}

std::size_t sample_bytes(const BlockFormat& format) {
  return std::size_t{format.channels} * kernels::sample_bytes(encoding_of(format.samples));
}

std::int64_t quiet_ns(double delivery_s) {
  return to_ns(std::max(0.5, 3 * delivery_s));
}

BlockWriter::BlockWriter(Ingest& ingest, Timeline& timeline, const BlockFormat& format,
                         std::stop_token stop)
    : ingest_(ingest),
      timeline_(timeline),
      format_(format),
      stop_(std::move(stop)),
      sample_bytes_(sample_bytes(format)),
      block_bytes_(sample_bytes_ * ingest.block()) {
  timeline_.open();
}

std::span<std::byte> BlockWriter::place(std::size_t ahead) {
  const std::size_t at = filled_ + ahead;
  const std::size_t block = at / block_bytes_;
  while (slots_.size() <= block) slots_.push_back(ingest_.acquire(block_bytes_ + slack_bytes_));
  return slots_[block]->memory.subspan(at % block_bytes_);
}

void BlockWriter::append(std::span<const std::byte> bytes) {
  Ref<Slot> spilling;  // The rest of `bytes` may lie in the slack of a block that has left.
  while (!bytes.empty()) {
    if (filled_ == 0) began_ns_ = wall_ns();
    std::byte* to = place(0).data();
    const std::size_t taken = std::min(bytes.size(), block_bytes_ - filled_);
    if (to != bytes.data()) {
      std::memcpy(to, bytes.data(), taken);
      ingest_.meter().count_copy(taken);
    } else if (taken < bytes.size()) {
      spilling = slots_.front();
    }
    bytes = bytes.subspan(taken);
    filled_ += taken;
    if (filled_ == block_bytes_) flush();
  }
}

void BlockWriter::flush() {
  const std::size_t length = filled_ / sample_bytes_;
  if (length == 0) return;
  Item item{.slot = std::move(slots_.front()),
            .bytes = static_cast<std::uint32_t>(length * sample_bytes_),
            .length = static_cast<std::uint32_t>(length)};
  slots_.pop_front();
  item.data = item.slot->memory.data();
  const std::size_t odd = std::exchange(filled_, 0) - item.bytes;
  if (odd > 0) std::memcpy(place(0).data(), item.data + item.bytes, odd);
  filled_ = odd;

  const std::int64_t stamp_ns = duration_ns(position_);
  position_ += length;
  const Timeline::Place at = timeline_.place(stamp_ns, duration_ns(position_) - stamp_ns);
  item.pts_ns = at.pts_ns;
  item.time_ns = at.time_ns != 0 ? at.time_ns : began_ns_;
  if (at.restarts) ingest_.restart();
  timeline_.pace(at.pts_ns, stop_);
  open_ = ingest_.commit(std::move(item), format_);
}

void BlockWriter::skip(std::uint64_t missing) {
  flush();
  position_ += missing;
  ingest_.skip(missing);
}

void BlockWriter::restart() {
  flush();
  filled_ = 0;
  position_ = 0;
  timeline_.open();
}

std::int64_t BlockWriter::duration_ns(std::uint64_t samples) const {
  return to_ns(static_cast<double>(samples) / format_.rate_hz);
}

}  // namespace penstock
