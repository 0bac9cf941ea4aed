#include "plugins/models/feed.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "pipeline/api/log.hpp"
#include "pipeline/api/setting.hpp"

namespace penstock {
namespace {

using kernels::Number;

/// In the order of `Dtype`.
constexpr std::array kPictureNumbers{Number::u8, Number::f16, Number::f32};

const char* name_of(Number number) {
  constexpr std::array kNames{"u8", "i8", "i32", "i64", "f16", "f32", "f64"};
  return kNames.at(static_cast<std::size_t>(number));
}

[[noreturn]] void refuse(const Model::Port& port, const std::string& reason) {
  throw SettingError(
      "model", concat("takes ", name_of(port.number), ' ', describe(port.dims), ", ", reason));
}

bool allows(std::int64_t declared, std::int64_t size) {
  return declared < 0 || declared == size;
}

Dims picture_dims(const Shape& picture, Layout layout) {
  if (layout == Layout::nchw) return {1, picture.channels(), picture.height, picture.width};
  return {1, picture.height, picture.width, picture.channels()};
}

}  // namespace

std::optional<Layout> layout_of(const Dims& dims, Layout given) {
  if (dims.size() != 4) return std::nullopt;
  const auto holds_channels = [&](int axis) { return dims[axis] == 1 || dims[axis] == 3; };
  if (holds_channels(1) && holds_channels(3)) return given;
  if (holds_channels(1)) return Layout::nchw;
  if (holds_channels(3)) return Layout::nhwc;
  if (dims[1] < 0 && dims[3] < 0) return given;
  if (dims[1] < 0) return Layout::nchw;
  if (dims[3] < 0) return Layout::nhwc;
  return std::nullopt;
}

Feed::Feed(const Model::Port& port, const Shape& given) : given_(given) {
  if (given.kind == Kind::picture) {
    fit_picture(port, given_);
  } else {
    fit_samples(port, given);
  }
}

void Feed::fit_picture(const Model::Port& port, Shape& given) {
  const std::optional<Layout> layout = layout_of(port.dims, given.layout);
  if (!layout || std::ranges::count(kPictureNumbers, port.number) == 0) {
    refuse(port,
           "but pictures are [batch, channels, height, width] or [batch, height, width, channels], "
           "with 1 or 3 channels of u8, f16 or f32");
  }
  if (std::exchange(given.is_layout_open, false)) given.layout = *layout;
  if (std::exchange(given.is_dtype_open, false)) {
    given.dtype = static_cast<Dtype>(std::ranges::find(kPictureNumbers, port.number) -
                                     kPictureNumbers.begin());
  }
  const bool planar = layout == Layout::nchw;
  const std::int64_t channels = port.dims[planar ? 1 : 3];
  const std::int64_t height = port.dims[planar ? 2 : 1];
  const std::int64_t width = port.dims[planar ? 3 : 2];

  std::string changes;
  const auto change = [&](const auto&... parts) {
    changes += concat(changes.empty() ? "" : ", ", parts...);
  };
  if (!allows(width, given.width)) change("width = ", width);
  if (!allows(height, given.height)) change("height = ", height);
  if (!allows(channels, given.channels())) {
    change("color = ", channels == 1 ? R"("gray")" : R"("rgb")");
  }
  if (port.number != kPictureNumbers.at(static_cast<std::size_t>(given.dtype))) {
    change("dtype = \"", name_of(port.number), '"');
  }
  // With one channel the two layouts are the same bytes.
  if (layout != given.layout && (channels < 0 ? given.channels() : channels) > 1) {
    change("layout = ", planar ? R"("nchw")" : R"("nhwc")");
  }
  if (!changes.empty()) {
    refuse(port, concat("but gets ", describe(given), "; on its ",
                        given.is_per_object ? "crop" : "preprocess", " stage, set ", changes));
  }
  layout_ = layout;
  dims_ = picture_dims(given, *layout);
  row_bytes_ = given.picture_bytes();
}

void Feed::fit_samples(const Model::Port& port, const Shape& given) {
  const std::size_t rank = port.dims.size();
  if ((rank != 2 && rank != 3) || (port.number != Number::f32 && port.number != Number::f16)) {
    refuse(port,
           "but samples are [batch, samples], [batch, channels, samples] or "
           "[batch, samples, channels], of f16 or f32");
  }
  dims_ = port.dims;
  if (rank == 2) dims_.insert(dims_.begin() + 1, 1);
  if (given.usual_block > 0) {
    refuse(port,
           "but gets resampled blocks of any length; set block on the filter that has rate_hz");
  }
  const std::int64_t block = given.block;
  const bool planar = dims_[2] == block || (dims_[2] < 0 && (dims_[1] != block || rank == 2));
  std::int64_t& length = dims_[planar ? 2 : 1];
  std::int64_t& planes = dims_[planar ? 1 : 2];
  if ((!planar && rank == 2) || !allows(length, block) || planes == 0 ||
      planes > 2 * std::int64_t{kMaxChannels}) {
    refuse(port, concat("but gets blocks of ", block, " samples; on the pipeline, set block = ",
                        std::max(dims_[1], dims_[2]), ", times any decimation before this stage"));
  }
  length = block;
  planes = std::max<std::int64_t>(planes, 1);
  samples_ = {static_cast<int>(planes), static_cast<int>(length), planar, port.number};
  row_bytes_ = number_bytes(port.number) * planes * length;
  if (rank == 2) dims_.erase(dims_.begin() + 1);
}

Dims Feed::dims(std::size_t rows) const {
  Dims dims = dims_;
  dims.front() = static_cast<std::int64_t>(rows);
  return dims;
}

int Feed::rows_for(const kernels::SampleLayout& source) const {
  const bool complex = is_complex(source.encoding);
  const int parts = complex ? 2 : 1;
  const int planes = samples_.value().planes;
  if (planes == parts * source.channels) return 1;
  if (planes == parts) return source.channels;
  throw std::length_error(concat("the model takes ", planes, planes == 1 ? " channel" : " channels",
                                 ", but the source has ", parts * source.channels,
                                 complex ? ", counting I and Q" : ""));
}

kernels::FeedArgs Feed::feeding(const kernels::Batch& batch, std::byte* tensor,
                                std::size_t tensor_rows) const {
  return {batch, tensor, static_cast<int>(tensor_rows), row_bytes_,
          samples_.value_or(kernels::SampleTensor{})};
}

}  // namespace penstock
