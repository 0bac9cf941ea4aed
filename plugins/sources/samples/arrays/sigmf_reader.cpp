#include <algorithm>
#include <filesystem>

#include "plugins/sources/samples/arrays/array_copier.hpp"
#include "plugins/sources/samples/arrays/readers.hpp"
#include "plugins/sources/samples/arrays/sigmf_metadata.hpp"
#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/file_kind.hpp"

namespace penstock {
namespace {

constexpr std::size_t kMaxMetadataBytes = 256 << 20;
/// A longer gap is a new series, since `pts` must stay within its 64 bits.
constexpr double kMaxGapS = 86'400;

std::string with_ending(const std::string& path, const char* ending) {
  if (ending_of(path) == ending) return path;
  return std::filesystem::path(path).replace_extension(ending);
}

FileOptions beside(FileOptions file, std::string path) {
  file.name = std::move(path);
  return file;
}

std::uint64_t length_of(const ByteStream& input) {
  if (!input.is_regular()) throw BadInput("is SigMF, whose two files cannot be pipes");
  return input.file().length().value_or(0);
}

SigmfMetadata read_metadata(const FileOptions& file, SampleOutput& output) {
  ByteStream input(file, output);
  if (length_of(input) > kMaxMetadataBytes) throw BadInput("has SigMF metadata of over 256 MiB");
  std::string json(length_of(input), '\0');
  json.resize(input.read_fully(std::as_writable_bytes(std::span(json))));
  return SigmfMetadata::parse(json);
}

void check_format(const SampleOptions& options, const SigmfMetadata& metadata) {
  if (!options.raw || options.raw == metadata.type.as_it_is()) return;
  throw BadInput(concat("is a SigMF recording of ", metadata.datatype, ", and format = \"",
                        options.format, "\" would misread it; remove format"),
                 SourceState::unsupported);
}

void copy_captures(const SigmfMetadata& metadata, ByteStream& input, SampleOutput& output) {
  ArrayCopier copier(metadata.type, metadata.channels, output);
  const std::size_t step = copier.stored_bytes();
  const std::uint64_t length = length_of(input);
  const std::uint64_t end = length - std::min(length, metadata.trailing_bytes);
  const auto& captures = metadata.captures;
  BlockWriter* blocks = nullptr;
  std::uint64_t at = 0;
  for (auto capture = captures.begin(); capture != captures.end(); ++capture) {
    if (!blocks || capture->center_hz != capture[-1].center_hz) {
      blocks = &copier.begin(metadata.rate_hz, capture->center_hz);
    }
    if (capture->restarts ||
        static_cast<double>(capture->missing) > kMaxGapS * blocks->format().rate_hz) {
      blocks->restart();
    } else if (capture->missing > 0) {
      blocks->skip(capture->missing);
    }
    at = std::min(at + capture->header_bytes, end);
    input.seek(at);
    const bool is_last = capture + 1 == captures.end();
    const std::uint64_t held = (end - at) / step;
    const std::uint64_t due = is_last ? held : capture[1].start - capture->start;
    const std::uint64_t copied = copier.copy(input, std::min(due, held) * step);
    if (copied / step < due) throw BadInput("is truncated: it ends before its last capture");
    at += copied;
  }
  if (at == end) return;
  throw BadInput(concat("is truncated: it ends in part of a sample of ", metadata.datatype));
}

}  // namespace

bool has_sigmf_metadata(const std::string& data_path) {
  std::error_code ignored;
  return std::filesystem::exists(with_ending(data_path, ".sigmf-meta"), ignored);
}

void read_sigmf(const FileOptions& file, SampleOutput& output) {
  const SigmfMetadata metadata =
      read_metadata(beside(file, with_ending(file.name, ".sigmf-meta")), output);
  check_format(output.options(), metadata);
  output.timeline().take_recorded_time(metadata.captures.front().time_ns);

  std::string path = with_ending(file.name, ".sigmf-data");
  if (path != file.name && !metadata.dataset.empty()) {
    path = std::filesystem::path(path).replace_filename(metadata.dataset);
  }
  const FileOptions data = beside(file, path);
  ByteStream input(data, output);
  copy_captures(metadata, input, output);
}

}  // namespace penstock
