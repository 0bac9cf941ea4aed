#include "plugins/sources/samples/arrays/column_picker.hpp"

#include <cstring>

#include "pipeline/api/log.hpp"
#include "plugins/sources/samples/bad_input.hpp"

namespace penstock {

ColumnPicker::ColumnPicker(const std::vector<ColumnChoice>& columns, std::uint32_t of_channels)
    : of_channels_(of_channels) {
  for (const ColumnChoice& column : columns) {
    const std::size_t* number = std::get_if<std::size_t>(&column);
    if (!number) throw BadInput("has no names for its channels; give columns as numbers from 1");
    if (*number > of_channels) {
      throw BadInput(concat("has no column ", *number, ", since it has only ", of_channels));
    }
    chosen_.push_back(*number - 1);
  }
}

std::uint32_t ColumnPicker::channels() const {
  return takes_all() ? of_channels_ : static_cast<std::uint32_t>(chosen_.size());
}

void ColumnPicker::pick(std::vector<std::byte>& samples, std::size_t value_bytes) {
  if (takes_all()) return;
  const std::size_t step = of_channels_ * value_bytes;
  picked_.resize(samples.size() / step * chosen_.size() * value_bytes);
  std::byte* to = picked_.data();
  for (std::size_t at = 0; at + step <= samples.size(); at += step) {
    for (const std::size_t channel : chosen_) {
      std::memcpy(to, &samples[at + channel * value_bytes], value_bytes);
      to += value_bytes;
    }
  }
  samples.swap(picked_);
}

}  // namespace penstock
