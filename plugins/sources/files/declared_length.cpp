#include "plugins/sources/files/declared_length.hpp"

#include <algorithm>
#include <bit>
#include <string_view>

#include "plugins/sources/byte_order.hpp"

namespace penstock {
namespace {

/// Padded with zeros past the end of the file.
std::string read_at(const ReadAt& file, std::uint64_t offset, std::size_t bytes) {
  std::string text = file(offset, bytes);
  text.resize(bytes);
  return text;
}

/// Programs that write sound to a pipe put a number near 2 or 4 GiB in place of its length.
bool is_placeholder(std::uint64_t bytes) {
  return (bytes >= 0x7f000000 && bytes <= 0x81000000) || bytes >= 0xff000000;
}

/// The same for a length of 64 bits.
bool is_long_placeholder(std::uint64_t bytes) {
  return bytes >> 62 != 0;
}

struct Chunk {
  std::uint64_t body = 0;  ///< 0 if there is none.
  std::uint64_t bytes = 0;
};

Chunk find_wav_chunk(const ReadAt& file, std::string_view id) {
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

std::uint64_t mp4_bytes(const ReadAt& file, std::uint64_t file_bytes) {
  bool is_in_fragments = false;
  for (std::uint64_t at = 0; at < file_bytes;) {
    if (file(at, 16).size() < std::min<std::uint64_t>(16, file_bytes - at)) break;
    const std::string header = read_at(file, at, 16);
    const std::string type = header.substr(4, 4);
    is_in_fragments = is_in_fragments || type == "moof";
    // Each fragment is found by the one before, so those behind such bytes are lost.
    const auto is_letter = [](char each) { return each >= ' ' && each <= '~'; };
    if (is_in_fragments && !std::ranges::all_of(type, is_letter)) {
      const std::string end =
          read_at(file, file_bytes - std::min<std::uint64_t>(file_bytes, 64), 64);
      const bool is_padding = (header + end).find_first_not_of('\0') == std::string::npos;
      return is_padding ? 0 : kLongerByAnUnknownAmount;
    }
    std::uint64_t box_bytes = big_endian(header.substr(0, 4));
    if (box_bytes == 1) box_bytes = big_endian(header.substr(8));
    if (box_bytes < 8) break;
    if (box_bytes > file_bytes - at) {
      // Anything else may be a trailer that a phone has put behind the last box.
      return type == "mdat" || type == "moov" || type == "moof" ? at + box_bytes : 0;
    }
    at += box_bytes;
  }
  return 0;
}

std::uint64_t matroska_bytes(const ReadAt& file) {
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

std::uint64_t wav_bytes(const ReadAt& file) {
  const Chunk data = find_wav_chunk(file, "data");
  return is_placeholder(data.bytes) ? 0 : data.body + data.bytes;
}

std::uint64_t rf64_bytes(const ReadAt& file) {
  const Chunk sizes = find_wav_chunk(file, "ds64");
  if (sizes.body == 0) return wav_bytes(file);
  const std::uint64_t bytes = little_endian(read_at(file, sizes.body + 8, 8));
  return is_long_placeholder(bytes) || (bytes >> 32 == 0 && is_placeholder(bytes))
             ? 0
             : find_wav_chunk(file, "data").body + bytes;
}

std::uint64_t au_bytes(const std::string& start) {
  const std::uint64_t bytes = big_endian(start.substr(8, 4));
  return is_placeholder(bytes) ? 0 : big_endian(start.substr(4, 4)) + bytes;
}

/// Up to the end of its sound, or of the table of its packets if that comes later.
std::uint64_t caf_bytes(const ReadAt& file, std::uint64_t file_bytes) {
  constexpr int kMaxChunks = 64;
  std::uint64_t end = 0;
  std::uint64_t at = 8;
  for (int i = 0; i < kMaxChunks && at < file_bytes; ++i) {
    const std::string header = read_at(file, at, 12);
    const std::uint64_t bytes = big_endian(header.substr(4));
    if (is_long_placeholder(bytes)) break;
    at += header.size() + bytes;
    if (header.starts_with("data") || header.starts_with("pakt")) end = at;
  }
  return end;
}

std::uint64_t w64_bytes(const ReadAt& file) {
  const std::uint64_t bytes = little_endian(read_at(file, 16, 8));
  return is_long_placeholder(bytes) ? 0 : bytes;
}

std::uint64_t asf_bytes(const ReadAt& file) {
  const std::string header = file(0, 4096);
  const std::size_t properties = header.find("\xa1\xdc\xab\x8c\x47\xa9\xcf\x11");
  if (properties == std::string::npos) return 0;
  const bool is_broadcast = (read_at(file, properties + 88, 1).front() & 1) != 0;
  return is_broadcast ? 0 : little_endian(read_at(file, properties + 40, 8));
}

/// By the sizes in its last page.
std::uint64_t ogg_bytes(const ReadAt& file, std::uint64_t file_bytes) {
  constexpr std::uint64_t kLongestPage = 65'307;
  constexpr std::uint64_t kHeaderBytes = 27;
  const std::uint64_t from = file_bytes - std::min(file_bytes, kLongestPage);
  const std::string tail = file(from, kLongestPage);
  const std::size_t found = tail.rfind(std::string_view("OggS\0", 5));
  if (from + tail.size() < file_bytes || found == std::string::npos) return 0;
  const std::uint64_t sizes = from + found + kHeaderBytes;
  const std::uint64_t count = big_endian(read_at(file, sizes - 1, 1));
  std::uint64_t end = sizes + count;
  for (const char size : read_at(file, sizes, count)) end += static_cast<std::uint8_t>(size);
  return end;
}

/// From block to block, up to its trailer. Some writers leave that out.
std::uint64_t gif_bytes(const ReadAt& file, std::uint64_t file_bytes) {
  if (file(file_bytes - 1, 1).empty()) return 0;
  const auto byte_at = [&](std::uint64_t at) { return big_endian(read_at(file, at, 1)); };
  const auto palette_bytes = [&](std::uint64_t flags_at) -> std::uint64_t {
    return byte_at(flags_at) >= 0x80 ? 6U << byte_at(flags_at) % 8 : 0;
  };
  std::uint64_t at = 13 + palette_bytes(10);
  while (at < file_bytes && byte_at(at) != ';') {
    if (byte_at(at) != '!' && byte_at(at) != ',') return kLongerByAnUnknownAmount;
    at += byte_at(at) == '!' ? 2 : 11 + palette_bytes(at + 9);
    for (std::uint64_t size = 1; size > 0; at += 1 + size) size = byte_at(at);
  }
  return at;
}

/// Each tag is followed by its own size, so the last must lead back to its start.
std::uint64_t flv_bytes(const ReadAt& file, std::uint64_t file_bytes) {
  constexpr std::uint64_t kTagHeaderBytes = 11;
  const std::string end = file(file_bytes - 4, 4);
  if (end.size() < 4) return 0;
  const std::uint64_t tag_bytes = big_endian(end);
  const bool is_whole =
      tag_bytes <= file_bytes - 4 &&
      big_endian(read_at(file, file_bytes - 4 - tag_bytes + 1, 3)) + kTagHeaderBytes == tag_bytes;
  return is_whole ? 0 : kLongerByAnUnknownAmount;
}

}  // namespace

std::uint64_t declared_length(const ReadAt& file, std::uint64_t length) {
  const std::string start = read_at(file, 0, 12);
  if (start.substr(4, 4) == "ftyp") return mp4_bytes(file, length);
  if (start.starts_with("RIFF") && start.ends_with("AVI ")) return avi_bytes(start.substr(4, 4));
  if (start.starts_with("RIFF") && start.ends_with("WAVE")) return wav_bytes(file);
  if (start.starts_with("RF64") || start.starts_with("BW64")) return rf64_bytes(file);
  if (start.starts_with(".snd")) return au_bytes(start);
  if (start.starts_with("caff")) return caf_bytes(file, length);
  if (start.starts_with("FORM") && start.substr(8, 3) == "AIF") {
    const std::uint64_t bytes = big_endian(start.substr(4, 4));
    return is_placeholder(bytes) ? 0 : 8 + bytes;
  }
  if (start.starts_with("riff")) return w64_bytes(file);
  if (start.starts_with("\x30\x26\xb2\x75")) return asf_bytes(file);
  if (start.starts_with("OggS")) return ogg_bytes(file, length);
  if (start.starts_with("GIF8")) return gif_bytes(file, length);
  if (start.starts_with("FLV\1")) return flv_bytes(file, length);
  return matroska_bytes(file);
}

bool needs_seeking(const std::function<std::string_view(std::size_t count)>& peek) {
  using namespace std::string_view_literals;
  if (const std::string_view sign = peek(4);
      sign == "II*\0"sv || sign == "MM\0*"sv || sign == "caff")
    return true;
  constexpr std::uint64_t kLongestStart = 1 << 20;
  for (std::uint64_t at = 0; at < kLongestStart;) {
    const std::string_view start = peek(at + 8);
    if (start.size() < at + 8) break;
    const std::string_view type = start.substr(at + 4);
    if (type == "mdat") return true;
    if (type != "ftyp" && type != "free" && type != "wide" && type != "uuid") break;
    at += std::max<std::uint64_t>(big_endian(start.substr(at, 4)), 8);
  }
  return false;
}

}  // namespace penstock
