#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "pipeline/api/item.hpp"
#include "pipeline/api/param.hpp"

namespace penstock {

/// A column's name, or its number from 1.
using ColumnChoice = std::variant<std::string, std::size_t>;

/// `format`, `rate_hz`, `channels`, `columns`, `center_hz` and `stream_id`.
std::vector<Param> sample_params();

/// What a `samples` source's parameters say about its samples. The input may say the rest.
struct SampleOptions {
  /// Throws `SettingError`.
  explicit SampleOptions(const Setting& params);

  /// Nothing unless `format` is a raw one and `rate_hz` is set.
  std::optional<BlockFormat> raw_format() const;

  std::string format;               ///< As it was written; it may be empty.
  std::optional<SampleFormat> raw;  ///< If that is a raw one.
  bool is_vita49;
  std::optional<double> rate_hz;
  std::uint32_t channels;
  std::vector<ColumnChoice> columns;
  std::optional<double> center_hz;
  std::optional<std::uint32_t> stream_id;
};

}  // namespace penstock
