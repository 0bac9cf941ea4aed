#include "plugins/sources/input_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <fstream>

#include "pipeline/api/log.hpp"
#include "pipeline/api/shown_path.hpp"
#include "pipeline/api/source.hpp"

namespace penstock {
namespace {

/// Padded with zeros past the end of the file.
std::string read_at(std::istream& file, std::uint64_t offset, std::size_t bytes) {
  std::string text(bytes, '\0');
  file.clear();
  file.seekg(static_cast<std::streamoff>(offset))
      .read(text.data(), static_cast<std::streamsize>(bytes));
  return text;
}

std::uint64_t big_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<std::uint8_t>(byte);
  return value;
}

std::uint64_t little_endian(std::string bytes) {
  std::ranges::reverse(bytes);
  return big_endian(bytes);
}

struct Chunk {
  std::uint64_t body = 0;  ///< 0 if there is none.
  std::uint64_t bytes = 0;
};

Chunk find_wav_chunk(std::istream& file, std::string_view id) {
  constexpr int kMaxChunks = 64;
  std::uint64_t at = 12;
  for (int i = 0; i < kMaxChunks; ++i) {
    const std::string header = read_at(file, at, 8);
    const Chunk chunk{at + 8, little_endian(header.substr(4))};
    if (header.starts_with(id)) return chunk;
    at = chunk.body + chunk.bytes + chunk.bytes % 2;
  }
  return {};
}

// Each of these returns the length that the file's headers declare, or 0 if they leave it open.

std::uint64_t mp4_bytes(std::istream& file, std::uint64_t file_bytes) {
  for (std::uint64_t at = 0; at < file_bytes;) {
    const std::string header = read_at(file, at, 16);
    std::uint64_t box_bytes = big_endian(header.substr(0, 4));
    if (box_bytes == 1) box_bytes = big_endian(header.substr(8));
    if (box_bytes < 8) break;
    if (box_bytes > file_bytes - at) {
      // Anything else may be a trailer that a phone has put behind the last box.
      const std::string type = header.substr(4, 4);
      return type == "mdat" || type == "moov" || type == "moof" ? at + box_bytes : 0;
    }
    at += box_bytes;
  }
  return 0;
}

std::uint64_t matroska_bytes(std::istream& file) {
  std::uint64_t end = 0;
  for (const char* id : {"\x1a\x45\xdf\xa3", "\x18\x53\x80\x67"}) {  // The header, the segment.
    const std::string header = read_at(file, end, 12);
    const int width = std::countl_zero(static_cast<std::uint8_t>(header[4])) + 1;
    if (!header.starts_with(id) || width > 8) return 0;
    const std::uint64_t unknown = (std::uint64_t{1} << (7 * width)) - 1;
    const std::uint64_t body_bytes = big_endian(header.substr(4, width)) & unknown;
    if (body_bytes == unknown) return 0;
    end += 4 + width + body_bytes;
  }
  return end;
}

std::uint64_t avi_bytes(const std::string& length) {
  return length == "\xff\xff\xff\xff" ? 0 : 8 + little_endian(length);
}

std::uint64_t wav_bytes(std::istream& file) {
  // Programs that write to a pipe put a number near 2 or 4 GiB here.
  constexpr std::uint64_t kPlaceholder = 0x7fff0000;
  const Chunk data = find_wav_chunk(file, "data");
  return data.bytes >= kPlaceholder ? 0 : data.body + data.bytes;
}

std::uint64_t declared_bytes(std::istream& file, std::uint64_t file_bytes) {
  const std::string start = read_at(file, 0, 12);
  if (start.substr(4, 4) == "ftyp") return mp4_bytes(file, file_bytes);
  if (start.starts_with("RIFF") && start.ends_with("AVI ")) return avi_bytes(start.substr(4, 4));
  if (start.starts_with("RIFF") && start.ends_with("WAVE")) return wav_bytes(file);
  return matroska_bytes(file);
}

}  // namespace

void check_input_file(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || ::access(path.c_str(), R_OK) != 0) {
    const std::string cause = std::generic_category().message(errno);
    throw SourceError(SourceState::failed, concat("cannot read ", shown_path(path), ": ", cause));
  }
  if (S_ISDIR(status.st_mode)) {
    throw SourceError(SourceState::failed,
                      path + " is a folder; name a file, or its files with a pattern such as *");
  }
  if (S_ISREG(status.st_mode) && status.st_size == 0) {
    throw SourceError(SourceState::failed, path + " is empty");
  }
}

OpenFile open_if_pipe(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISFIFO(status.st_mode)) return nullptr;
  return OpenFile(::fdopen(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC), "r"));
}

void check_not_truncated(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  const auto file_bytes = static_cast<std::uint64_t>(status.st_size);
  std::ifstream file(path, std::ios::binary);
  if (const std::uint64_t declared = declared_bytes(file, file_bytes); declared > file_bytes) {
    throw SourceError(SourceState::failed, concat(path, " is truncated: it has ", file_bytes,
                                                  " bytes of at least ", declared));
  }
}

void explain_if_wav(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  std::ifstream file(path, std::ios::binary);
  const std::string start = read_at(file, 0, 12);
  if (!start.ends_with("WAVE")) return;
  const auto refuse = [&](const std::string& kind) {
    throw SourceError(SourceState::unsupported,
                      concat(path, " is a WAV file ", kind,
                             ", which GStreamer cannot decode; save it as ordinary PCM or float"));
  };
  if (start.starts_with("RIFX")) refuse("in big-endian byte order (RIFX)");

  constexpr std::uint64_t kInteger = 1;
  constexpr std::uint64_t kExtensible = 0xfffe;
  const std::string format = read_at(file, find_wav_chunk(file, "fmt ").body, 26);
  const std::uint64_t tag = little_endian(format.substr(0, 2));
  const std::uint64_t coding = tag == kExtensible ? little_endian(format.substr(24)) : tag;
  const std::uint64_t bits = little_endian(format.substr(14, 2));
  if (coding == kInteger && bits > 32) refuse(concat("of ", bits, "-bit integers"));
}

}  // namespace penstock
