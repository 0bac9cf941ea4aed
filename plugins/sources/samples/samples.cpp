#include <algorithm>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/sources/samples/file_kind.hpp"
#include "plugins/sources/samples/file_reader.hpp"
#include "plugins/sources/samples/udp_receiver.hpp"
#include "plugins/sources/samples/vita49/receiver.hpp"

namespace penstock {
namespace {

void check_channel_params(const Setting& params, std::size_t channels) {
  for (const auto& [key, always_fits] : {std::pair{"scale", 1U}, std::pair{"channel_names", 0U}}) {
    const std::size_t given = params[key].list().size();
    if (given > always_fits && given != channels) {
      throw SettingError(key, concat("lists ", given, ", and the source has ", channels,
                                     channels == 1 ? " channel" : " channels"));
    }
  }
}

/// Its metadata has the last word, also beside a raw `format`.
bool is_sigmf(const Setting& params) {
  return ending_of(params["uri"].text()).starts_with(".sigmf-");
}

std::unique_ptr<Source> make_udp_source(const Setting& params, const SampleOptions& options) {
  if (options.format.empty()) throw SettingError("format", "is required for udp://");
  if (options.raw) return make_udp_receiver(params, *options.raw_format());
  for (const char* key : {"header_bytes", "counter"}) {
    if (params[key].is_set()) throw SettingError(key, "is for raw formats; VITA 49 has its own");
  }
  return vita49::make_receiver(params, options);
}

std::unique_ptr<Source> make_samples(const Setting& params) {
  const SampleOptions options(params);
  const std::string& uri = params["uri"].text();
  if (options.raw && !options.rate_hz && (is_uri(uri) || !is_sigmf(params))) {
    throw SettingError("rate_hz", "is required with a raw format");
  }
  if (!options.format.empty()) check_channel_params(params, options.channels);
  if (!options.columns.empty()) check_channel_params(params, options.columns.size());

  if (uri.starts_with("udp://")) return make_udp_source(params, options);
  if (is_uri(uri)) throw SettingError("uri", "must be udp://HOST:PORT, a path, or -");
  for (const Param& param : udp_params()) {
    if (params[param.name].is_set()) throw SettingError(param.name, "is for udp:// only");
  }
  return make_file_reader(params, options);
}

std::optional<BlockFormat> stated_format(const Setting& params) {
  try {
    const SampleOptions options(params);
    // A `.npy` has no rate of its own to overrule ours. No channels means that the rest is unknown.
    if (options.format.empty() && options.rate_hz && ending_of(params["uri"].text()) == ".npy") {
      return BlockFormat{.rate_hz = *options.rate_hz, .channels = 0};
    }
    return is_sigmf(params) ? std::nullopt : options.raw_format();
  } catch (const SettingError&) {
    return std::nullopt;  // Making the source reports it.
  }
}

std::vector<Param> samples_params() {
  std::vector<Param> params{
      Param::location("uri",
                      "udp://HOST:PORT to listen on, the path of a file or pipe, a pattern of "
                      "paths, or - for standard input.")
          .as(ParamRole::input)
          .required(),
  };
  for (const auto more : {sample_params, channel_params, udp_params, timeline_params}) {
    std::ranges::move(more(), std::back_inserter(params));
  }
  return params;
}

std::string sigmf_data_of(const std::string& path) {
  return path.ends_with(".sigmf-meta") ? path.substr(0, path.size() - 4) + "data" : "";
}

}  // namespace

void add_samples(Registry& registry) {
  registry.add(SourceType{
      .name = "samples",
      .help = "Real or complex samples: CSV, `.npy`, WAV and SigMF files, and raw values or VITA "
              "49 from UDP, a file or a pipe.",
      .params = samples_params(),
      .gives = Kind::samples,
      .make = make_samples,
      .stated_format = stated_format,
      .other_half = sigmf_data_of,
  });
}

}  // namespace penstock
