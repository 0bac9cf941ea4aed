#pragma once

#include <vector>

#include "kernels/preprocess/preprocess.hpp"
#include "pipeline/api/param.hpp"
#include "pipeline/api/stage.hpp"

// What `preprocess` and `crop` share: both make pictures of one size and type from parts of frames.

namespace penstock {

/// With `follows_reader`, `dtype` and `layout` have no default.
std::vector<Param> picture_params(bool follows_reader);

/// How one source's frames, or parts of them, are put in the picture.
class Framing {
 public:
  Framing(const Setting& params, const FrameFormat& format, const kernels::Picture& picture,
          bool prefers_linear);

  /// The rectangles that a part of the upright frame comes to.
  struct Fit {
    kernels::Rect crop;    ///< Of the upright frame.
    kernels::Rect target;  ///< Of the picture.
  };

  /// `whole` is not empty, and lies within the upright frame. The `region` is a part of it.
  Fit fit(const kernels::Rect& whole) const noexcept;
  kernels::PreprocessPlan plan(const Fit& fit) const noexcept;

 private:
  FrameFormat format_;
  kernels::Picture picture_;
  std::array<double, 4> region_{};
  Fitting fitting_;
  bool shrinks_by_area_;
  bool grows_by_area_;
};

/// A stage that gives such pictures.
class PictureMaker : public DeviceStage {
 public:
  /// Throws `SettingError`.
  explicit PictureMaker(const Setting& params);

  Shape output() const override { return shape_; }
  void settle_output(Dtype dtype, Layout layout) override;
  void prefer_linear() override { prefers_linear_ = true; }
  bool pad_output(Dtype dtype) override;

 protected:
  /// With no table.
  const kernels::PreprocessArgs& args() const { return args_; }
  Framing framing_for(const BindContext& context) const {
    return {context.params, std::get<FrameFormat>(context.format), args_.picture, prefers_linear_};
  }

 private:
  Shape shape_;
  kernels::PreprocessArgs args_;
  bool prefers_linear_ = false;
};

}  // namespace penstock
