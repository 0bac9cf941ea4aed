#include "plugins/sources/samples/file_reader.hpp"

#include <algorithm>
#include <array>

#include "plugins/sources/audio/audio_file.hpp"
#include "plugins/sources/samples/arrays/column_picker.hpp"
#include "plugins/sources/samples/arrays/readers.hpp"
#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/csv/reader.hpp"
#include "plugins/sources/samples/csv/text.hpp"
#include "plugins/sources/samples/file_kind.hpp"
#include "plugins/sources/samples/vita49/capture_reader.hpp"

namespace penstock {
namespace {

using Reader = FileKind::Reader;

constexpr std::size_t kSignatureBytes = 520;
/// Enough to reach the rows behind a long header.
constexpr std::size_t kTableBytes = 64 << 10;

/// False if it was stopped before the end.
bool read_wav(const std::string& name, ByteStream& input, SampleOutput& output) {
  FileBytes bytes(input.file().descriptor(), name, input.peek(0), output.stop());
  std::optional<BlockFormat> decoded;
  BlockFormat chosen;
  std::optional<ColumnPicker> picker;
  const auto choose = [&](const BlockFormat& format, std::vector<std::byte>& samples) {
    if (std::exchange(decoded, format) != format) {
      picker.emplace(output.options().columns, format.channels);
      chosen = format;
      chosen.channels = picker->channels();
      chosen = output.complete(chosen);
    }
    picker->pick(samples, sample_bytes(format) / format.channels);
    return chosen;
  };
  return pass_over_sound(bytes, output.ingest(), output.timeline(), output.stop(), choose);
}

class FileReader final : public Source {
 public:
  FileReader(const Setting& params, SampleOptions options)
      : options_(std::move(options)),
        timeline_(params),
        file_(params),
        ending_(ending_of(file_.name)) {}

  void run(Ingest& ingest, std::stop_token stop) override {
    SampleOutput output(options_, file_.name, ingest, timeline_, stop);
    while (read_through(output) && file_.loop) {
    }
  }

 private:
  /// False if it was stopped before the end.
  bool read_through(SampleOutput& output) {
    bool is_whole = false;
    try {
      is_whole = read_by_kind(output);
    } catch (const BadInput& error) {
      output.end();
      // A stop looks like a file that is cut short.
      if (!output.is_open()) return false;
      throw SourceError(error.state, concat(file_.name, ' ', error.what()));
    }
    output.end();
    return is_whole && output.is_open();
  }

  bool read_by_kind(SampleOutput& output) {
    ByteStream input(file_, output);
    const std::optional<FileKind> kind = kind_of(input);
    if (kind) {
      check(*kind);
    } else if (!options_.raw) {
      refuse_unknown();
    }
    switch (kind ? kind->reader : Reader::none) {
      case Reader::none:
        read_raw(input, output);
        break;
      case Reader::csv:
        csv::read(input, output);
        break;
      case Reader::npy:
        read_npy(input, output);
        break;
      case Reader::sigmf:
        read_sigmf(file_, output);
        break;
      case Reader::capture:
        vita49::read_capture(input, output);
        break;
      case Reader::wav:
        return read_wav(file_.name, input, output);
    }
    return true;
  }

  std::optional<FileKind> kind_of(ByteStream& input) const {
    // Raw samples from a pipe must not wait for more, so those are judged by their first bytes.
    constexpr std::size_t kLeastFromPipe = 12;
    const std::size_t from_pipe = options_.raw ? 1 : kLeastFromPipe;
    std::string_view head = input.peek(input.is_regular() ? kSignatureBytes : from_pipe);
    if (head.empty()) throw BadInput("is empty");
    if (ending_ == ".sigmf-meta") return FileKind{"SigMF metadata", Reader::sigmf};
    if (const std::optional<FileKind> kind = kind_by_signature(head)) return kind;
    if (ending_ == ".sigmf-data" && (!options_.raw_format() || has_sigmf_metadata(file_.name))) {
      return FileKind{"a SigMF recording", Reader::sigmf};
    }

    if (!csv::is_text(head)) return std::nullopt;
    if (input.is_regular()) head = input.peek(kTableBytes);
    // Raw counts may all happen to be letters, so a raw format is overruled only by more than that.
    const bool is_named = std::ranges::count(std::array{".csv", ".tsv", ".lvm"}, ending_) > 0;
    if (options_.raw && !is_named && !csv::is_table(head)) return std::nullopt;
    return FileKind{"a text file, such as CSV", Reader::csv};
  }

  /// Throws unless we can read it, and `format` allows that.
  void check(const FileKind& kind) const {
    if (kind.reader == Reader::none) {
      throw BadInput(concat("is ", kind.name, ", not raw samples; ", kind.advice),
                     SourceState::unsupported);
    }
    const bool is_capture = kind.reader == Reader::capture;
    // SigMF's samples are raw, and its reader compares `format` with the metadata.
    const bool may_be_right = options_.is_vita49 ? is_capture : kind.reader == Reader::sigmf;
    if (options_.format.empty() || may_be_right) return;
    throw BadInput(
        concat("is ", kind.name, ", and format = \"", options_.format, "\" would misread it; ",
               is_capture ? R"(if they are VITA 49, set format = "vita49")"
                          : "remove format, since the file says what it holds"),
        SourceState::unsupported);
  }

  [[noreturn]] void refuse_unknown() const {
    if (options_.is_vita49) throw BadInput("is no pcap or pcapng capture");
    constexpr std::array kNeverRaw{".csv", ".tsv", ".txt",  ".lvm",   ".npy",
                                   ".wav", ".mat", ".pcap", ".pcapng"};
    if (std::ranges::count(kNeverRaw, ending_) > 0) {
      throw BadInput(concat("does not start like a ", ending_, " file that can be read"),
                     SourceState::unsupported);
    }
    throw BadInput(
        "is not CSV, .npy, WAV or SigMF; if it holds raw values and nothing else, set format and "
        "rate_hz",
        SourceState::unsupported);
  }

  SampleOptions options_;
  Timeline timeline_;
  FileOptions file_;
  std::string ending_;
};

}  // namespace

std::unique_ptr<Source> make_file_reader(const Setting& params, const SampleOptions& options) {
  return std::make_unique<FileReader>(params, options);
}

}  // namespace penstock
