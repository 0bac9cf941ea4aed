#pragma once

#include "kernels/infer/tensors.hpp"
#include "kernels/signal/row.hpp"

// What a team does with one row of a batch.

namespace penstock::kernels {

template <class T>
PENSTOCK_TWIN void write_samples(const Batch::Row& row, const SampleTensor& tensor, T* to) {
  const BlockEntry& item = *row.entry;
  const auto put = [&](int plane, int at, double value) {
    const int index = tensor.planar ? plane * tensor.length + at : at * tensor.planes + plane;
    to[index] = static_cast<T>(static_cast<float>(value));
  };
  const int parts = is_complex(item.source->encoding) ? 2 : 1;
  for (int plane = 0; plane < tensor.planes; plane += parts) {
    const int channel = row.index + plane / parts;
    const double scale = item.source->scales[channel];
    const auto put_sample = [&](int at, Sample sample) {
      put(plane, at, sample.re * scale);
      if (parts == 2) put(plane + 1, at, sample.im * scale);
    };
    read_item(item, channel, 0, team::rank(), item.length, put_sample);
    for (int at = item.length + team::rank(); at < tensor.length; at += team::kSize) {
      put(plane, at, 0);
      if (parts == 2) put(plane + 1, at, 0);
    }
  }
}

PENSTOCK_TWIN void clear_failure(const InferEntry& entry) {
  if (entry.failure) (*entry.failure)[0] = '\0';
}

template <class Half>
PENSTOCK_TWIN void pad_pixel(const PadArgs& args, int item, int pixel) {
  const Picture& picture = args.from;
  const std::byte* from = args.table.entries[item].input;
  const std::size_t first =
      (std::size_t{1} * item * picture.height * picture.width + pixel) * Picture::kPaddedChannels;
  for (int channel = 0; channel < Picture::kPaddedChannels; ++channel) {
    const int at = picture.index(pixel % picture.width, pixel / picture.width, channel);
    const float value = channel >= picture.channels      ? 0
                        : picture.element == Element::u8 ? static_cast<float>(from[at])
                        : picture.element == Element::f16
                            ? static_cast<float>(reinterpret_cast<const Half*>(from)[at])
                            : reinterpret_cast<const float*>(from)[at];
    if (args.gives_halves) {
      reinterpret_cast<Half*>(args.to)[first + channel] = static_cast<Half>(value);
    } else {
      reinterpret_cast<float*>(args.to)[first + channel] = value;
    }
  }
}

PENSTOCK_TWIN float* floats_of(const Batch::Row& row, std::size_t row_bytes,
                               std::size_t offset_bytes = 0) {
  return reinterpret_cast<float*>(row.entry->output + row.index * row_bytes + offset_bytes);
}

PENSTOCK_TWIN void spoil_row(const SpoilArgs& args) {
  const Batch::Row row = args.batch[0];
  float* values = floats_of(row, args.row_bytes);
  for (std::size_t at = team::rank(); at < args.row_bytes / sizeof(float); at += team::kSize) {
    values[at] = NAN;
  }
  if (team::rank() == 0) *row.entry->failure = args.failure;
}

}  // namespace penstock::kernels
