#include <algorithm>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/sources/samples/file_reader.hpp"
#include "plugins/sources/samples/udp_receiver.hpp"

namespace penstock {
namespace {

/// In the order of `SampleFormat`.
std::vector<std::string> format_names() {
  return {"u8", "i16le", "i16be", "i32le", "i32be", "f32le", "f32be", "cu8", "ci16le", "cf32le"};
}

void check_channel_params(const Setting& params, std::uint32_t channels) {
  for (const auto& [key, always_fits] : {std::pair{"scale", 1U}, std::pair{"channel_names", 0U}}) {
    const std::size_t given = params[key].list().size();
    if (given > always_fits && given != channels) {
      throw SettingError(key, concat("lists ", given, ", and the source has ", channels,
                                     channels == 1 ? " channel" : " channels"));
    }
  }
}

std::unique_ptr<Source> make_samples(const Setting& params) {
  const std::vector<std::string> names = format_names();
  const auto name = std::ranges::find(names, params["format"].text());
  const BlockFormat format{.rate_hz = params["rate_hz"].real(),
                           .channels = static_cast<std::uint32_t>(params["channels"].integer()),
                           .samples = static_cast<SampleFormat>(name - names.begin())};
  check_channel_params(params, format.channels);

  const std::string& uri = params["uri"].text();
  if (uri.starts_with("udp://")) return make_udp_receiver(params, format);
  if (is_uri(uri)) throw SettingError("uri", "must be udp://HOST:PORT, a path, or -");
  for (const Param& param : udp_params()) {
    if (params[param.name].is_set()) throw SettingError(param.name, "is for udp:// only");
  }
  return make_file_reader(params, format);
}

std::vector<Param> samples_params() {
  std::vector<Param> params{
      Param::location("uri",
                      "udp://HOST:PORT to listen on, the path of a file or pipe, a pattern of "
                      "paths, or - for standard input.")
          .as(ParamRole::input)
          .required(),
      Param::choice("format", "Of one value. Those that start with c are complex: I, then Q.",
                    format_names())
          .required(),
      Param::real("rate_hz", "Samples a second in each channel.").range(0.001, 1e11).required(),
      Param::integer("channels", "They are interleaved.").range(1, kMaxChannels).preset(1),
  };
  for (const auto more : {channel_params, udp_params, timeline_params}) {
    std::ranges::move(more(), std::back_inserter(params));
  }
  return params;
}

}  // namespace

void add_samples(Registry& registry) {
  registry.add(SourceType{
      .name = "samples",
      .help = "Raw real or complex samples from UDP, a file or a pipe.",
      .params = samples_params(),
      .gives = Kind::samples,
      .make = make_samples,
  });
}

}  // namespace penstock
