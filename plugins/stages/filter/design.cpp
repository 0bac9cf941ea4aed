#include "plugins/stages/filter/design.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <numbers>
#include <utility>

#include "pipeline/api/log.hpp"
#include "plugins/stages/filter/responses.hpp"
#include "plugins/stages/sample_input.hpp"
#include "plugins/stages/settling.hpp"

namespace penstock {
namespace {

using kernels::kMaxTaps;
using kernels::kOneSample;

// Of half the lower of the two rates: where the band ends by default, and at the most.
constexpr double kDecimatedEdge = 0.8;
constexpr double kResampledEdge = 0.9;
constexpr double kHighestEdge = 0.98;
/// A Hamming filter goes from passing to stopping within this many times rate / taps.
constexpr double kTransition = 3.3;
/// What would alias is stopped by 70 dB, with Kaiser's window, whose transition is wider.
constexpr double kAntiAliasBeta = 6.76;
constexpr double kAntiAliasTransition = 4.4;
constexpr int kLeastDefaultTaps = 101;
constexpr int kMostDefaultTaps = kMaxTaps - (kCorrectionTaps - 1);
/// Between two of so many phases, a straight line is within 2e-5 up to half the rate.
constexpr double kPhases = 256;
/// Without `low_hz`, an integral's band starts here, or at a thousandth of the rate if that is
/// less.
constexpr double kIntegralEdgeHz = 2;

double real_or(const Setting& value, double otherwise) {
  return value.is_set() ? value.real() : otherwise;
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw std::invalid_argument(concat(std::setprecision(10), parts...));
}

std::vector<double> convolved(std::span<const double> a, std::span<const double> b) {
  std::vector<double> both(a.size() + b.size() - 1);
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t k = 0; k < b.size(); ++k) both[i + k] += a[i] * b[k];
  }
  return both;
}

/// Gives each edge to the weights where they can have enough taps for it, and else to sections.
class Designer {
 public:
  Designer(const Setting& params, double rate_hz)
      : params_(params),
        rate_hz_(rate_hz),
        output_hz_(real_or(params["rate_hz"], rate_hz / params["decimate"].real())),
        limit_hz_(std::min(rate_hz, output_hz_) / 2),
        open_hz_(limit_hz_ * (!changes_rate()              ? 1
                              : params["rate_hz"].is_set() ? kResampledEdge
                                                           : kDecimatedEdge)),
        low_hz_(edge("low_hz", integrations() > 0 ? std::min(kIntegralEdgeHz, rate_hz / 1000) : 0)),
        high_hz_(edge("high_hz", open_hz_)) {
    if (low_hz_ >= high_hz_) {
      refuse("low_hz is ", low_hz_, ", but at this rate the band ends at ", high_hz_, " Hz");
    }
    if (rate_hz > kMaxDecimate * output_hz_) {
      refuse("rate_hz is ", output_hz_, ", and one filter lowers ", rate_hz, " Hz by ",
             kMaxDecimate, " times at most; decimate in an earlier one");
    }
  }

  FilterDesign design(Geometry& output) && {
    if (params_["weighting"].is_set()) add(weighting(params_["weighting"].text(), rate_hz_));
    if (integrations() > 0) {
      // Within a narrow band, the slope of this high pass would show.
      add(integral(integrations(), is_narrow() ? low_hz_ / 4 : std::exchange(low_hz_, 0),
                   rate_hz_));
    }
    if (!params_["taps"].is_set()) leave_to_sections();
    const double ratio =
        params_["rate_hz"].is_set() ? rate_hz_ / output_hz_ : params_["decimate"].real();
    // Rounded up, so that an item never gives more than its share.
    design_.step = static_cast<std::int64_t>(std::ceil(ratio * kOneSample));
    if (design_.step % kOneSample != 0) {
      design_.phases = static_cast<int>(std::ceil(kPhases / std::max(ratio, 1.0)));
    }
    const int taps = choose_taps();
    make_weights(taps);
    output.block.rate_hz = output_hz_;
    narrow(output, kAntiAliasTransition / 2 * rate_hz_ / taps);
    return std::move(design_);
  }

 private:
  bool changes_rate() const { return output_hz_ != rate_hz_; }
  int integrations() const { return static_cast<int>(real_or(params_["integrate"], 0)); }
  bool is_narrow() const { return high_hz_ < rate_hz_ / 2 && high_hz_ < 4 * low_hz_; }

  double edge(const char* name, double otherwise) const {
    const double hz = real_or(params_[name], otherwise);
    check_within_nyquist(concat(name, output_hz_ < rate_hz_ ? ", with decimation," : ""), hz,
                         2 * limit_hz_);
    return hz;
  }

  void add(const Response& response) {
    design_.sections.insert(design_.sections.end(), response.sections.begin(),
                            response.sections.end());
    correction_ = convolved(correction_, response.correction);
  }

  /// Half as wide as the pass band, and as the stop band below it.
  double transition_hz() const {
    return (low_hz_ > 0 ? std::min(low_hz_, high_hz_ - low_hz_) : high_hz_) / 2;
  }

  bool needs_too_many_taps() const {
    return kTransition * rate_hz_ / transition_hz() > kMostDefaultTaps;
  }

  void leave_to_sections() {
    if (needs_too_many_taps() && is_narrow()) {
      add({band_pass(low_hz_ / rate_hz_, high_hz_ / rate_hz_)});
      low_hz_ = 0;
      high_hz_ = std::max(open_hz_, high_hz_);
    }
    if (needs_too_many_taps() && low_hz_ > 0)
      add({high_pass(std::exchange(low_hz_, 0) / rate_hz_)});
    if (needs_too_many_taps() && high_hz_ < open_hz_) {
      add({low_pass(std::exchange(high_hz_, open_hz_) / rate_hz_)});
    }
  }

  /// It lowers the upper edge if what would alias cannot be stopped otherwise.
  int choose_taps() {
    if (const Setting& taps = params_["taps"]; taps.is_set())
      return static_cast<int>(taps.integer());
    const auto fitted = [](double wanted) {
      return std::max(static_cast<int>(std::min<double>(std::ceil(wanted), kMostDefaultTaps)) | 1,
                      kLeastDefaultTaps);
    };
    if (!changes_rate()) {
      const bool passes_all = low_hz_ == 0 && high_hz_ == limit_hz_;
      return passes_all ? 1 : fitted(kTransition * rate_hz_ / transition_hz());
    }
    const double room_hz = 2 * (limit_hz_ - std::min(high_hz_, kHighestEdge * limit_hz_));
    const int taps = fitted(kAntiAliasTransition * rate_hz_ / std::min(transition_hz(), room_hz));
    high_hz_ = std::min(high_hz_, limit_hz_ - kAntiAliasTransition / 2 * rate_hz_ / taps);
    if (low_hz_ >= high_hz_) {
      refuse("low_hz is ", low_hz_, ", but what is above ", high_hz_,
             " Hz must be stopped, or it would alias");
    }
    return taps;
  }

  void make_weights(int taps) {
    const double nyquist_hz = rate_hz_ / 2;
    if (high_hz_ == nyquist_hz && taps % 2 == 0) {
      refuse("a band that reaches half the rate needs an odd number of taps, not ", taps);
    }
    if (const auto most = kMaxTaps + 1 - std::ssize(correction_); taps > most) {
      refuse("taps is ", taps, ", and with integrate or weighting the limit is ", most);
    }
    const double beta = changes_rate() && !params_["taps"].is_set() ? kAntiAliasBeta : 0;
    const int phases = design_.phases;
    if (phases == 0) {
      design_.weights = taps == 1 ? correction_
                                  : convolved(kernels::design_filter(taps, low_hz_ / nyquist_hz,
                                                                     high_hz_ / nyquist_hz, beta),
                                              correction_);
      return;
    }
    // One filter at `phases` times the rate has the weights of all.
    const std::vector<double> fine = kernels::design_filter(
        taps * phases + 1, low_hz_ / nyquist_hz / phases, high_hz_ / nyquist_hz / phases, beta);
    design_.weights.clear();
    std::vector<double> set(taps);
    for (int phase = 0; phase <= phases; ++phase) {
      for (int i = 0; i < taps; ++i) set[i] = phases * fine[(taps - 1 - i) * phases + phase];
      std::ranges::copy(convolved(set, correction_), std::back_inserter(design_.weights));
    }
  }

  /// The lowest corner of the sections that are high passes, or 0.
  double high_pass_hz() const {
    double lowest = HUGE_VAL;
    for (const kernels::Section& section : design_.sections) {
      if (section.output == kernels::Section::Output::high) {
        lowest = std::min(lowest, section.corner);
      }
    }
    return std::isinf(lowest) ? 0 : std::atan(lowest) * rate_hz_ / std::numbers::pi;
  }

  /// Tells later stages of the band that passes. The weights' is rounded outward by octaves, so
  /// that a small edit does not restart them.
  void narrow(Geometry& output, double slack_hz) const {
    const auto rounded = [&](double room_hz) {
      return room_hz > 0 ? output_hz_ * std::exp2(std::floor(std::log2(room_hz / output_hz_))) : 0;
    };
    const double nyquist_hz = output_hz_ / 2;
    // Later stages wait by the lower edge, so one that the weights hardly have is not stated.
    if (slack_hz < 0.75 * low_hz_) {
      output.low_hz = std::max(output.low_hz, rounded(low_hz_ - slack_hz));
    }
    output.low_hz = std::max(output.low_hz, kStoppedPart * high_pass_hz());
    const double high_hz = nyquist_hz - rounded(nyquist_hz - high_hz_ - slack_hz);
    output.high_hz = output.high_hz > 0 ? std::min(output.high_hz, high_hz) : high_hz;
  }

  const Setting& params_;
  double rate_hz_;
  double output_hz_;
  double limit_hz_;  ///< What both rates can hold.
  double open_hz_;   ///< Where the band ends if nothing is asked of it.
  // The edges that are left for the weights.
  double low_hz_;
  double high_hz_;
  std::vector<double> correction_{1};
  FilterDesign design_;
};

/// Brings `shift_hz` to 0 Hz.
std::uint64_t turn_for(double shift_hz, double rate_hz) {
  check_within_nyquist("shift_hz", shift_hz, rate_hz);
  return 2 * static_cast<std::uint64_t>(std::llround(-shift_hz / rate_hz * 0x1p63));
}

}  // namespace

void check_filter(const Setting& params) {
  const double low_hz = real_or(params["low_hz"], 0);
  const Setting& high = params["high_hz"];
  if (high.is_set() && high.real() <= low_hz) {
    throw SettingError("high_hz",
                       concat(std::setprecision(10), "high_hz is ", high.real(),
                              ", which is not above ", params["low_hz"].is_set() ? "low_hz" : "0"));
  }
  const bool decimates = params["decimate"].integer() > 1;
  const bool resamples = params["rate_hz"].is_set();
  if (decimates && resamples)
    throw SettingError("rate_hz", "and decimate both set the rate; choose one");
  if (params["block"].is_set() && !resamples) throw SettingError("block", "is for rate_hz only");
  const bool integrates = params["integrate"].is_set();
  const bool weighs = params["weighting"].is_set();
  const bool shifts = params["shift_hz"].is_set();
  if (int{integrates} + int{weighs} + int{shifts} > 1) {
    throw SettingError(
        shifts ? "shift_hz" : "weighting",
        "one filter takes only one of integrate, weighting and shift_hz; put two in a row");
  }
  if (integrates && params["low_hz"].is_set() && low_hz == 0) {
    throw SettingError("low_hz",
                       "must be above 0 with integrate, or the least offset grows for ever");
  }
  if (high.is_set() || decimates || resamples) return;
  if (low_hz == 0 && !integrates && !weighs && !shifts) {
    throw SettingError("low_hz",
                       "a filter needs low_hz, high_hz or decimate, or else rate_hz, shift_hz, "
                       "integrate or weighting");
  }
  if (const Setting& taps = params["taps"]; taps.is_set() && taps.integer() % 2 == 0) {
    throw SettingError("taps",
                       concat("a high pass needs an odd number of taps, not ", taps.integer()));
  }
}

FilterDesign design_filter(const Setting& params, const Geometry& input, Geometry& output) {
  check_filter(params);
  const double rate_hz = input.block.rate_hz;
  const double shift_hz = real_or(params["shift_hz"], 0);
  if (shift_hz != 0) {
    output.low_hz = output.high_hz = 0;
    if (output.block.center_hz) *output.block.center_hz += shift_hz;
  }
  FilterDesign design = Designer(params, rate_hz).design(output);
  design.turn = turn_for(shift_hz, rate_hz);
  return design;
}

}  // namespace penstock
