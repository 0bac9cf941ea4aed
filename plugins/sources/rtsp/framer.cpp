#include "plugins/sources/rtsp/framer.hpp"

#include <glib.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "pipeline/api/log.hpp"
#include "pipeline/api/source.hpp"

namespace penstock::rtsp {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::size_t kLongestFirstLine = 2048;

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && g_ascii_isspace(text.front())) text.remove_prefix(1);
  while (!text.empty() && g_ascii_isspace(text.back())) text.remove_suffix(1);
  return text;
}

/// A web server's reply counts too, since its status says more than a silence.
bool is_reply(std::string_view line) {
  return line.starts_with("RTSP/") || line.starts_with("HTTP/");
}

/// Whether `text` begins a message, or may once more of it has come.
bool may_begin_message(std::string_view text) {
  if (!g_ascii_isupper(text.front())) return false;
  text = text.substr(0, kLongestFirstLine);
  const std::string_view line(text.begin(), std::ranges::find_if(text, [](char letter) {
                                return g_ascii_iscntrl(letter);
                              }));
  if (line.size() == text.size()) return line.size() < kLongestFirstLine;
  if (is_reply(line)) return true;
  const std::size_t method_end = line.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_");
  return method_end != kNone && line[method_end] == ' ' && line.find(" RTSP/") != kNone;
}

/// Returns the length of the message that `text` begins with, or 0 if it is not whole yet.
std::size_t parse(std::string_view text, Message& message) {
  std::size_t at = 0;
  for (bool is_first = true;; is_first = false) {
    const std::size_t end = text.find('\n', at);
    if (end == kNone) return 0;
    const std::string_view whole = text.substr(at, end - at);
    const std::string_view line = trimmed(whole);
    at = end + 1;
    if (line.empty()) break;
    if (is_first && is_reply(line)) {
      message.status = static_cast<int>(std::clamp(number_after(" ", line, 0), 1.0, 999.0));
    } else if (is_first) {
      message.method = line.substr(0, line.find(' '));
    } else if (g_ascii_isspace(whole.front()) && !message.headers.empty()) {
      message.headers.back().second.append(" ").append(line);  // A folded header goes on.
    } else if (const std::size_t colon = line.find(':'); colon != kNone) {
      message.headers.emplace_back(trimmed(line.substr(0, colon)), trimmed(line.substr(colon + 1)));
    }
  }
  const double length = number_after("", message.header("Content-Length"), 0);
  if (length > static_cast<double>(text.size() - at)) return 0;
  message.body = text.substr(at, static_cast<std::size_t>(length));
  return at + message.body.size();
}

}  // namespace

std::vector<std::string> Message::all(const char* name) const {
  std::vector<std::string> values;
  for (const auto& [key, value] : headers) {
    if (g_ascii_strcasecmp(key.c_str(), name) == 0) values.push_back(value);
  }
  return values;
}

std::string Message::header(const char* name) const {
  const std::vector<std::string> values = all(name);
  return values.empty() ? "" : values.front();
}

std::span<std::uint8_t> Framer::room() {
  std::memmove(buffer_.get(), buffer_.get() + start_, end_ - start_);
  end_ -= std::exchange(start_, 0);
  if (end_ == kBytes) {
    throw SourceError(SourceState::failed,
                      concat("the server sends an RTSP message of over ", kBytes >> 10, " KiB"));
  }
  return {buffer_.get() + end_, kBytes - end_};
}

Unit Framer::next() {
  constexpr std::size_t kHeadBytes = 4;  // `$`, the channel and the length.
  for (; start_ < end_; ++start_) {
    const std::span<const std::uint8_t> bytes(buffer_.get() + start_, end_ - start_);
    if (bytes[0] == '$') {
      if (bytes.size() <= kHeadBytes) break;
      const std::size_t length = bytes[2] << 8 | bytes[3];
      // Some cameras state a wrong length now and then. RTP's version shows where they go on.
      if (bytes[kHeadBytes] >> 6 != 2) continue;
      if (bytes.size() < kHeadBytes + length) break;
      start_ += kHeadBytes + length;
      return Interleaved{bytes[1], bytes.subspan(kHeadBytes, length)};
    }
    const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (!may_begin_message(text)) continue;
    Message message;
    const std::size_t length = parse(text, message);
    if (length == 0) break;
    start_ += length;
    return message;
  }
  return {};
}

double number_after(std::string_view key, std::string_view text, double otherwise) {
  const std::size_t at = text.find(key);
  if (at == kNone) return otherwise;
  text = trimmed(text.substr(at + key.size()));
  double number = otherwise;
  std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  return std::isfinite(number) && number >= 0 ? number : otherwise;
}

}  // namespace penstock::rtsp
