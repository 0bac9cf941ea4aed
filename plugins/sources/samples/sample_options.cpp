#include "plugins/sources/samples/sample_options.hpp"

#include <algorithm>
#include <limits>

#include "plugins/sample_encoding.hpp"

namespace penstock {
namespace {

/// The raw ones are in the order of `SampleFormat`.
std::vector<std::string> format_names() {
  return {"u8",  "i16le",  "i16be",  "i32le", "i32be",  "f32le", "f32be",
          "cu8", "ci16le", "cf32le", "ci8",   "ci16be", "f64le", "vita49"};
}

std::string check_columns(const Setting& columns) {
  const auto is_choice = [](const Setting& column) {
    return column.is<std::string>() ? !column.text().empty()
                                    : column.is<std::int64_t>() && column.integer() >= 1;
  };
  return std::ranges::all_of(columns.list(), is_choice) ? "" : "must be names, or numbers from 1";
}

}  // namespace

std::vector<Param> sample_params() {
  return {
      Param::choice("format",
                    "Of one raw value, or `vita49` for VITA 49 packets. Those that start with c "
                    "are complex: I, then Q. Leave it out for CSV, `.npy`, WAV and SigMF.",
                    format_names()),
      Param::real("rate_hz", "Samples a second in each channel, unless the input says it.")
          .range(0.001, 1e11),
      Param::integer("channels", "Of raw values, which are interleaved.")
          .range(1, kMaxChannels)
          .preset(1),
      Param::list("columns",
                  "The columns or channels of a file to read: names, or numbers from 1. By "
                  "default every numeric column but time and index.",
                  Param::any("", ""))
          .or_single()
          .range(1, kMaxChannels)
          .check(check_columns),
      Param::real("center_hz",
                  "For complex samples: the radio frequency at 0 Hz, unless the input says it.")
          .range(0, 1e13),
      Param::integer("stream_id", "VITA 49: the stream to read. By default, the first one seen.")
          .range(0, std::numeric_limits<std::uint32_t>::max()),
  };
}

SampleOptions::SampleOptions(const Setting& params)
    : format(text_or_empty(params["format"])),
      is_vita49(format == "vita49"),
      channels(static_cast<std::uint32_t>(params["channels"].integer())) {
  if (!format.empty() && !is_vita49) {
    const std::vector<std::string> names = format_names();
    raw = static_cast<SampleFormat>(std::ranges::find(names, format) - names.begin());
  }
  if (params["rate_hz"].is_set()) rate_hz = params["rate_hz"].real();
  if (params["center_hz"].is_set()) center_hz = params["center_hz"].real();
  if (params["stream_id"].is_set()) {
    stream_id = static_cast<std::uint32_t>(params["stream_id"].integer());
  }
  for (const Setting& column : params["columns"].list()) {
    if (column.is<std::string>()) {
      columns.emplace_back(column.text());
    } else {
      columns.emplace_back(static_cast<std::size_t>(column.integer()));
    }
  }

  if (!columns.empty() && !format.empty()) {
    throw SettingError("columns", "is for CSV, .npy, WAV and SigMF, which take no format");
  }
  if (stream_id && !is_vita49) throw SettingError("stream_id", R"(needs format = "vita49")");
  if (center_hz && raw && !kernels::is_complex(encoding_of(*raw))) {
    throw SettingError("center_hz", "is for complex samples, and " + format + " is real");
  }
}

std::optional<BlockFormat> SampleOptions::raw_format() const {
  if (!raw || !rate_hz) return std::nullopt;
  return BlockFormat{
      .rate_hz = *rate_hz, .channels = channels, .samples = *raw, .center_hz = center_hz};
}

}  // namespace penstock
