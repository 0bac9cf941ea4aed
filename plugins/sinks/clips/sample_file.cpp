#include "plugins/sinks/clips/sample_file.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

/// WAV counts bytes in 32 bits, which some readers take to have a sign.
constexpr std::uint64_t kMaxFileBytes = std::numeric_limits<std::int32_t>::max();
// A larger gap begins a new file, since its zeros would only push other clips out.
constexpr double kMaxGapS = 1;
constexpr std::uint64_t kMaxGapBytes = 8 << 20;

static_assert(std::endian::native == std::endian::little, "headers and floats go out as they are");

/// The plainest form, which leaves floats aligned for those who map the file.
struct WavHeader {
  using Tag = std::array<char, 4>;

  Tag riff{'R', 'I', 'F', 'F'};
  std::uint32_t riff_bytes = 0;
  Tag wave{'W', 'A', 'V', 'E'};
  Tag fmt{'f', 'm', 't', ' '};
  std::uint32_t fmt_bytes = 16;
  std::uint16_t ieee_float = 3;
  std::uint16_t channels = 0;
  std::uint32_t rate_hz = 0;
  std::uint32_t bytes_per_s = 0;
  std::uint16_t sample_bytes = 0;
  std::uint16_t bits = 0;
  Tag data{'d', 'a', 't', 'a'};
  std::uint32_t data_bytes = 0;
};
static_assert(sizeof(WavHeader) == 44);

std::uint32_t whole(double number) {
  return static_cast<std::uint32_t>(std::clamp<double>(std::round(number), 1, kMaxFileBytes));
}

}  // namespace

SampleFile::SampleFile(ClipStore& store, const KeptBlock& first)
    : store_(store),
      format_(first.format),
      is_wav_(!first.is_complex()),
      has_doubles_(first.needs_doubles()),
      first_position_(first.position),
      file_(store.path_for(first.source->info().name, first.time_ns,
                           is_wav_ ? ClipStore::kWav : ClipStore::kSigmfData),
            ClipStore::kSidecar),
      sidecar_({path(), store.mark_of(path()), has_doubles_, offset_of(0)}, first) {}

SampleFile::~SampleFile() {
  store_.settle(path(), reserved_bytes_);
}

bool SampleFile::takes(const Backlog::Entry& next) const {
  const KeptBlock& block = *next.block;
  const std::uint64_t gap = gap_before(block);
  return static_cast<double>(gap) <= kMaxGapS * format_.rate_hz && offset_of(gap) <= kMaxGapBytes &&
         offset_of(length_ + gap + block.length) <= kMaxFileBytes &&
         (has_doubles_ || !block.needs_doubles());
}

/// Any block would do, but a crowded store would then get a file for each.
bool SampleFile::may_end_before(const Backlog::Entry& /*next*/) const {
  return span_ns() >= kNsPerSecond;
}

void SampleFile::add(const Backlog::Entry& entry, const Cadence& /*cadence*/) {
  const KeptBlock& block = *entry.block;
  const std::uint64_t gap = gap_before(block);
  if (gap > 0) sidecar_.add_gap(length_, gap);
  missing_ += gap;
  const std::uint64_t at = offset_of(length_ + gap);
  length_ += gap + block.length;
  last_pts_ns_ = entry.pts_ns;
  const std::uint64_t bytes = offset_of(length_) + sidecar_.bytes();
  store_.reserve(bytes - std::exchange(reserved_bytes_, bytes));

  const std::vector<double> values = block.values();
  if (has_doubles_) {
    file_.write(at, std::as_bytes(std::span(values)));
  } else {
    const std::vector<float> floats(values.begin(), values.end());
    file_.write(at, std::as_bytes(std::span(floats)));
  }
  // After each block, so that a crash leaves a file that plays.
  if (is_wav_) write_wav_header();
}

std::int64_t SampleFile::span_ns() const {
  return to_ns(static_cast<double>(length_) / format_.rate_hz);
}

std::uint64_t SampleFile::gap_before(const KeptBlock& block) const {
  return block.position - first_position_ - length_;
}

std::uint64_t SampleFile::offset_of(std::uint64_t samples) const {
  const std::uint64_t bytes =
      samples * format_.channels * (has_doubles_ ? sizeof(double) : sizeof(float));
  return is_wav_ ? sizeof(WavHeader) + bytes : 2 * bytes;
}

void SampleFile::write_wav_header() const {
  const auto sample_bytes = static_cast<std::uint16_t>(offset_of(1) - offset_of(0));
  const std::uint32_t rate_hz = whole(format_.rate_hz);
  const WavHeader header{
      .riff_bytes = static_cast<std::uint32_t>(offset_of(length_) - offsetof(WavHeader, wave)),
      .channels = static_cast<std::uint16_t>(format_.channels),
      .rate_hz = rate_hz,
      .bytes_per_s = whole(static_cast<double>(rate_hz) * sample_bytes),
      .sample_bytes = sample_bytes,
      .bits = static_cast<std::uint16_t>(8 * sample_bytes / format_.channels),
      .data_bytes = static_cast<std::uint32_t>(offset_of(length_) - offset_of(0))};
  file_.write(0, std::as_bytes(std::span(&header, 1)));
}

}  // namespace penstock
