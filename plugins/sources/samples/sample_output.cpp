#include "plugins/sources/samples/sample_output.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "plugins/sample_encoding.hpp"
#include "plugins/sources/samples/bad_input.hpp"

namespace penstock {
namespace {

constexpr double kLowestRateHz = 1e-5;
constexpr double kHighestRateHz = 1e13;
/// A radio that hops could otherwise fill the log.
constexpr std::size_t kMostMessages = 16;

bool differ(double one, double other, double share) {
  return std::abs(one - other) > share * std::abs(one);
}

}  // namespace

SampleOutput::SampleOutput(const SampleOptions& options, std::string name, Ingest& ingest,
                           Timeline& timeline, std::stop_token stop)
    : options_(options),
      name_(std::move(name)),
      ingest_(ingest),
      timeline_(timeline),
      stop_(std::move(stop)) {}

BlockFormat SampleOutput::complete(BlockFormat found) {
  const auto overrule = [this](const char* key, double stated_hz, double found_hz) {
    tell(LogLevel::warn, concat(std::setprecision(12), "says ", found_hz, " Hz, so ", key, " = ",
                                stated_hz, " is not used"));
  };
  if (found.rate_hz == 0) {
    if (!options_.rate_hz) throw BadInput("does not say its sample rate; set rate_hz");
    found.rate_hz = *options_.rate_hz;
  } else if (!(found.rate_hz >= kLowestRateHz && found.rate_hz <= kHighestRateHz)) {
    throw BadInput(concat("has an impossible sample rate, ", found.rate_hz, " Hz"));
  } else if (options_.rate_hz && differ(found.rate_hz, *options_.rate_hz, 1e-4)) {
    overrule("rate_hz", *options_.rate_hz, found.rate_hz);
  }

  if (!kernels::is_complex(encoding_of(found.samples))) {
    found.center_hz.reset();
    if (options_.center_hz) tell(LogLevel::warn, "has real samples, so center_hz is not used");
  } else if (!found.center_hz) {
    found.center_hz = options_.center_hz;
  } else if (options_.center_hz && differ(*found.center_hz, *options_.center_hz, 1e-9)) {
    overrule("center_hz", *options_.center_hz, *found.center_hz);
  }

  if (found.channels > kMaxChannels) {
    throw BadInput(concat("has ", found.channels, " columns, and the limit is ", kMaxChannels,
                          "; each channel must be a column, and columns can choose among them"),
                   SourceState::unsupported);
  }
  if (options_.channels > 1 && options_.channels != found.channels) {
    throw BadInput(concat("has ", found.channels, found.channels == 1 ? " channel" : " channels",
                          ", and channels is ", options_.channels, "; remove that key"));
  }
  return found;
}

BlockWriter& SampleOutput::begin(const BlockFormat& format) {
  end();
  return blocks_.emplace(ingest_, timeline_, format, stop_);
}

void SampleOutput::append(std::span<const std::byte> samples) {
  do {
    const std::size_t bytes = std::min(samples.size(), blocks_->block_bytes());
    blocks_->append(samples.first(bytes));
    samples = samples.subspan(bytes);
  } while (!samples.empty() && is_open());
}

void SampleOutput::flush() {
  if (blocks_) blocks_->flush();
}

void SampleOutput::end() {
  flush();
  is_refused_ |= blocks_ && !blocks_->is_open();
  blocks_.reset();
}

bool SampleOutput::is_open() const {
  return !stop_.stop_requested() && !is_refused_ && (!blocks_ || blocks_->is_open());
}

void SampleOutput::tell(LogLevel level, const std::string& text) {
  if (told_.size() == kMostMessages || !told_.insert(text).second) return;
  log(level, "source \"", ingest_.info().name, "\": ", name_, ' ', text);
}

}  // namespace penstock
