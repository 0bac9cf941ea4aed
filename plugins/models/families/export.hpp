#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "plugins/models/families/diet.hpp"
#include "plugins/models/labels.hpp"

namespace penstock {

struct Family;

/// What is known of one model, from its file and from the stage's `family`. It is the `meaning` of
/// the model's tensors.
struct Export {
  enum class Task : std::uint8_t { boxes, masks, keypoints, turned_boxes, other };
  /// What a row of six numbers has after its box, where two classes' scores would look the same.
  enum class SixColumns : std::uint8_t { unknown, two_scores, score_and_class };

  const Family* family = nullptr;
  Diet diet;
  std::string maker;  ///< Who wrote the file, if that says what it is.
  Labels names;
  Task task = Task::boxes;
  SixColumns six_columns = SixColumns::unknown;
  int keypoints = 0;
  int keypoint_size = 3;
};

/// Nothing if neither tells. `family` may be empty. Throws `SettingError` if they disagree, and
/// `ModelError` if the file's metadata is damaged.
std::optional<Export> identify(const OnnxFile& file, const std::string& family);

/// For a model that declares a free batch: the only one that it is right for, or 0. Suppression is
/// traced as a loop over the items of one batch, and gives no objects for any further ones.
std::size_t traced_batch(const OnnxFile& file);

}  // namespace penstock
