#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "plugins/media/packets/coded_frame.hpp"

namespace penstock::media {

/// Finds the JPEG pictures in bytes that come in pieces of any size. It follows their markers, so a
/// thumbnail within one is no picture, and a picture is given as soon as its last byte has come.
class JpegFramer {
 public:
  struct Jpeg {
    Coding coding() const {
      return {.codec = Codec::jpeg,
              .width = width,
              .height = height,
              .matrix = ColorMatrix::bt601,
              .full_range = true};
    }

    std::string_view bytes;   ///< Valid until the framer is next used.
    std::uint32_t width = 0;  ///< 0 if it has no frame header.
    std::uint32_t height = 0;
  };

  /// Makes room for a picture of this size.
  void expect(std::size_t bytes);
  /// Throws `SourceError` if too much has come that holds no whole picture.
  void add(std::string_view bytes);
  /// The next whole picture, or one that the start of another has cut short.
  std::optional<Jpeg> next();
  /// What there is of a picture that has begun, for when no more of it will come.
  std::optional<Jpeg> rest();

  bool is_within_picture() const { return read_ > 0; }
  /// Whether it has passed over the scan of a picture that had lost its start.
  bool has_skipped_scan() const { return has_skipped_scan_; }

 private:
  std::uint32_t number_at(std::size_t at) const;
  Jpeg take(std::size_t bytes);
  void forget_taken() { bytes_.erase(0, std::exchange(taken_, 0)); }

  std::string bytes_;
  std::size_t taken_ = 0;  ///< The first so many are the picture that was last given.
  std::size_t read_ = 0;   ///< Where the search goes on; 0 before a picture's start.
  bool is_in_scan_ = false;
  bool has_skipped_scan_ = false;
  Jpeg found_;
};

}  // namespace penstock::media
