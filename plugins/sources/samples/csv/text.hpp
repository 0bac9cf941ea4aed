#pragma once

#include <iconv.h>

#include <string>
#include <string_view>

namespace penstock::csv {

/// Turns a file's bytes into text, piece by piece. UTF-16, which has a byte order mark, becomes
/// UTF-8. All else goes through as it is, since numbers are ASCII in any other encoding.
class TextDecoder {
 public:
  /// `head` is the start of the file.
  explicit TextDecoder(std::string_view head);
  TextDecoder(const TextDecoder&) = delete;
  TextDecoder& operator=(const TextDecoder&) = delete;
  ~TextDecoder();

  /// The result lasts as long as `bytes`, and until the next call. Throws `BadInput`.
  std::string_view decode(std::string_view bytes);

 private:
  iconv_t utf16_ = nullptr;
  std::size_t mark_bytes_ = 0;  ///< Of UTF-8's mark, yet to be skipped.
  std::string undecoded_;
  std::string text_;
};

/// Whether a file that starts so has none of the control characters that binary files have.
bool is_text(std::string_view head);

/// Whether it is also rows of numbers, which raw samples do not look like by chance.
bool is_table(std::string_view head);

}  // namespace penstock::csv
