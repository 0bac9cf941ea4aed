#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "plugins/media/packets/coded_frame.hpp"
#include "plugins/media/packets/libav.hpp"

namespace penstock::media {

/// Reads the first few bits of each packet of one stream, to learn what may be left out and where a
/// decoder may begin. H.264 and H.265 come with start codes, and AV1 in temporal units. It belongs
/// to the reader's thread.
class Inspector {
 public:
  /// At the start, and when the container's description changes. `headers` are the parameter sets
  /// that it holds, if any.
  void describe(const Coding& coding, std::string_view headers);

  /// `flagged` is the reader's word on whether it is a keyframe, which only AV1 and other codecs
  /// need.
  Traits inspect(std::string_view packet, std::optional<std::int64_t> stamp_ns, bool flagged);

  // As of the last packet.
  const Coding& coding() const { return coding_; }
  /// The parameter sets so far, unless it has its own. With them before it, a decoder or a clip can
  /// begin at a keyframe.
  std::string_view lacking_headers() const {
    return has_own_headers_ ? std::string_view() : headers_;
  }

 private:
  Traits inspect_h264(std::string_view packet);
  Traits inspect_h265(std::string_view packet);
  Traits inspect_mpeg2(std::string_view packet);
  Traits inspect_mpeg4(std::string_view packet);
  Traits inspect_jpeg(std::string_view packet);
  Traits inspect_vp8(std::string_view packet);
  Traits inspect_vp9(std::string_view packet);
  bool is_one_h264_field(std::string_view packet);
  /// For a packet that holds a single field. Only the first of a pair is shown.
  void pair_field(Traits& traits);
  void keep_parameter_set(std::string_view unit);
  void find_leading(Traits& traits, std::optional<std::int64_t> stamp_ns);

  Coding coding_;
  std::deque<std::string> parameter_sets_;  ///< In the order in which they last came.
  std::string headers_;
  bool has_own_headers_ = false;
  int top_layer_ = 0;               ///< Of H.265's temporal layers.
  std::optional<bool> ends_jpegs_;  ///< Whether any picture has had its last marker.
  bool awaits_second_field_ = false;
  Av<AVCodecParserContext> field_parser_;
  Av<AVCodecContext> field_context_;

  std::optional<int> since_clean_;  ///< Packets since the last clean keyframe.
  bool may_lead_ = false;           ///< Only leading frames have come since an open keyframe.
  std::optional<std::int64_t> key_stamp_ns_;
};

}  // namespace penstock::media
