#include "plugins/sources/samples/csv/text.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/csv/table_head.hpp"

namespace penstock::csv {

TextDecoder::TextDecoder(std::string_view head) {
  if (head.starts_with("\xef\xbb\xbf")) mark_bytes_ = 3;
  if (!head.starts_with("\xff\xfe") && !head.starts_with("\xfe\xff")) return;
  utf16_ = ::iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(utf16_) == -1) {
    throw BadInput("is UTF-16, which this system cannot convert; save it as UTF-8");
  }
}

TextDecoder::~TextDecoder() {
  if (utf16_) ::iconv_close(utf16_);
}

std::string_view TextDecoder::decode(std::string_view bytes) {
  if (!utf16_) return bytes.substr(std::min(std::exchange(mark_bytes_, 0), bytes.size()));
  undecoded_ += bytes;
  text_.resize(2 * undecoded_.size());
  char* from = undecoded_.data();
  char* to = text_.data();
  std::size_t left = undecoded_.size();
  std::size_t room = text_.size();
  // EINVAL stands for a letter that the piece's end has cut.
  if (::iconv(utf16_, &from, &left, &to, &room) == static_cast<std::size_t>(-1) &&
      errno != EINVAL) {
    throw BadInput("is not valid UTF-16, though it starts so");
  }
  undecoded_.erase(0, undecoded_.size() - left);
  return std::string_view(text_).substr(0, text_.size() - room);
}

bool is_text(std::string_view head) {
  try {
    TextDecoder decoder(head);
    const std::string_view text = decoder.decode(head);
    const auto controls = std::ranges::count_if(text, [](unsigned char letter) {
      return letter < ' ' && letter != '\t' && letter != '\r' && letter != '\n';
    });
    const auto foreign = std::ranges::count_if(text, [](unsigned char byte) { return byte > '~'; });
    // An instrument may leave a NUL behind a name. Unsigned samples have few control characters,
    // but half of them are beyond ASCII.
    return 200 * controls <= std::ssize(text) && 3 * foreign <= std::ssize(text);
  } catch (const BadInput&) {
    return false;
  }
}

bool is_table(std::string_view head) {
  try {
    TextDecoder decoder(head);
    const TableHead table = TableHead::of(decoder.decode(head));
    return table.longest_run >= 2 && 20 * table.longest_run >= table.rows.size();
  } catch (const BadInput&) {
    return false;
  }
}

}  // namespace penstock::csv
