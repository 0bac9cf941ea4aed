#pragma once

#include <algorithm>

#include "kernels/network/run.hpp"

// What one thread does, or for a line one team of threads.

namespace penstock::kernels {
namespace {

PENSTOCK_TWIN void map_run(const MapArgs& args, int group, unsigned index) {
  Place place = args.extent.place_of(index);
  int first = 0;
  int picked = 0;
  PENSTOCK_UNROLL
  for (int axis = 0; axis < kMaxAxes; ++axis) {
    if (axis == args.run_axis) first = place[axis] *= kRun;
    if (axis == args.pick_axis) picked = place[axis];
  }
  const int count = std::min(int{kRun}, args.run_axis_length - first);
  const auto operand = [&](int which) {
    const Array& array = args.from[which];
    std::int64_t offset = offset_of(array, group, place);
    if (const float* picks = args.picks[which]) {
      offset += (static_cast<std::int64_t>(picks[picked]) - picked) * array.steps[args.pick_axis];
    }
    return load(array, offset, array.steps[args.run_axis], count);
  };

  Run run = operand(0);
  PENSTOCK_ROLLED
  for (int k = 0; k < args.term_count; ++k) {
    const Term& term = args.terms[k];
    const Run other = term.operand < 0 ? run_of(term.number) : operand(term.operand);
    if (term.op != Op::select) {
      apply(term.op, run, other);
      continue;
    }
    const Run otherwise = operand(term.operand + 1);
    PENSTOCK_UNROLL
    for (int at = 0; at < kRun; ++at) run[at] = run[at] != 0 ? other[at] : otherwise[at];
  }
  store(run, args.to, offset_of(args.to, group, place), args.to.steps[args.run_axis], count,
        args.pads);
}

PENSTOCK_TWIN Extent extent_of(const WindowArgs& args) {
  return {4, {divide_up(args.channels, kRun), args.x.to_length, args.y.to_length, args.images}};
}

/// The taps of one side that lie from `low` to before `high`.
struct Taps {
  PENSTOCK_TWIN Taps(const Slide& slide, int at, int low, int high)
      : start(at * slide.stride - slide.pad_before),
        first(start < low ? divide_up(low - start, slide.dilation) : 0),
        end(std::min(slide.size, divide_up(high - start, slide.dilation))) {}

  int start;
  int first;
  int end;
};

template <WindowArgs::Kind kKind, class T>
PENSTOCK_TWIN void window_run(const WindowArgs& args, int group, unsigned index) {
  using Kind = WindowArgs::Kind;
  Place place = extent_of(args).place_of(index);
  const int channel = place[0] *= kRun;
  const int count = std::min(int{kRun}, args.channels - channel);
  const Taps xs(args.x, place[1], 0, args.x.from_length);
  const Taps ys(args.y, place[2], 0, args.y.from_length);
  const T* from = reinterpret_cast<const T*>(args.from.data) +
                  offset_of(args.from, group, {channel, 0, 0, place[3]});
  const T* weights = reinterpret_cast<const T*>(args.weights.data);

  Run run = kKind == Kind::weighted ? load(args.biases, channel, 1, count)
                                    : run_of(kKind == Kind::max ? -INFINITY : 0);
  for (int y = ys.first; y < ys.end; ++y) {
    const T* row = from + (ys.start + y * args.y.dilation) * args.from.steps[2];
    PENSTOCK_UNROLL_SOME
    for (int x = xs.first; x < xs.end; ++x) {
      Run tap = load_as(row + (xs.start + x * args.x.dilation) * args.from.steps[1], 1, count);
      if (kKind == Kind::weighted) {
        const int at = channel + x * args.weights.steps[1] + y * args.weights.steps[2];
        apply(Op::multiply, tap, load_as(weights + at, 1, count));
      }
      apply(kKind == Kind::max ? Op::max : Op::add, run, tap);
    }
  }
  if (kKind == Kind::weighted) activate(args.activation, run);
  if (kKind == Kind::mean) {
    const auto counted = [&](const Slide& slide, int at, const Taps& inside) {
      if (args.kind == Kind::mean) return inside.end - inside.first;
      return Taps(slide, at, -slide.pad_before, slide.from_length + slide.pad_after).end;
    };
    const int taps = counted(args.x, place[1], xs) * counted(args.y, place[2], ys);
    apply(Op::multiply, run, run_of(1 / static_cast<float>(taps)));
  }
  store(run, args.to, offset_of(args.to, group, place), 1, count, args.pads);
}

/// Calls `launch` with the template arguments of `window_run` that suit.
template <class Launch>
void choose_window(const WindowArgs& args, Launch launch) {
  using enum WindowArgs::Kind;
  const auto with = [&]<class T>(T /*number*/) {
    if (args.kind == max) return launch.template operator()<max, T>();
    if (args.kind == weighted) return launch.template operator()<weighted, T>();
    return launch.template operator()<mean, T>();
  };
  args.from.is_half ? with(Half{}) : with(0.0F);
}

/// Folds a line into one number, which each of the team gets.
template <int kTeam, class Take, class Join>
PENSTOCK_TWIN float fold_line(const LineArgs& args, std::int64_t from, int rank, float start,
                              Take take, Join join) {
  float folded = start;
  for (int at = rank * kRun; at < args.length; at += kTeam * kRun) {
    const int count = std::min(int{kRun}, args.length - at);
    const Run run = load(args.from, from + at * args.from_step, args.from_step, count);
    PENSTOCK_UNROLL
    for (int k = 0; k < kRun; ++k) {
      if (k < count) folded = join(folded, take(run[k], at + k));
    }
  }
#ifdef __CUDA_ARCH__
  for (int step = kTeam / 2; step > 0; step /= 2) {
    folded = join(folded, __shfl_xor_sync(~0U, folded, step));
  }
#endif
  return folded;
}

template <int kTeam>
PENSTOCK_TWIN void work_on_line(const LineArgs& args, int group, unsigned index, int rank) {
  using Kind = LineArgs::Kind;
  const Place place = args.extent.place_of(index);
  const std::int64_t from = offset_of(args.from, group, place);
  const std::int64_t to = offset_of(args.to, group, place);
  const auto same = [](float value, int /*at*/) { return value; };
  const auto sum = [&](auto take) {
    return fold_line<kTeam>(args, from, rank, 0, take, [](float a, float b) { return a + b; });
  };
  const auto give = [&](float value) {
    if (rank == 0) store(run_of(value), args.to, to, 1, 1);
  };

  // Each number of the line becomes (number − centre) × scale, or the same with an exponential.
  float centre = 0;
  float scale = 1;
  const auto length = static_cast<float>(args.length);
  if (args.kind == Kind::sum || args.kind == Kind::mean || args.kind == Kind::standardize) {
    centre = sum(same) / (args.kind == Kind::sum ? 1 : length);
    if (args.kind != Kind::standardize) return give(centre);
    const float squares =
        sum([centre](float a, int /*at*/) { return (a - centre) * (a - centre); });
    scale = 1 / std::sqrt(squares / length + args.epsilon);
  } else {
    const float sign = args.kind == Kind::min ? -1 : 1;
    centre =
        sign * fold_line<kTeam>(
                   args, from, rank, -INFINITY, [sign](float a, int /*at*/) { return sign * a; },
                   [](float a, float b) { return std::fmax(a, b); });
    if (args.kind == Kind::max || args.kind == Kind::min) return give(centre);
    scale = 1 / sum([centre](float a, int /*at*/) { return quick_exp(a - centre); });
    if (args.kind == Kind::expectation) {
      const auto* weights = reinterpret_cast<const float*>(args.weights.data);
      return give(scale *
                  sum([=](float a, int at) { return quick_exp(a - centre) * weights[at]; }));
    }
  }
  for (int at = rank * kRun; at < args.length; at += kTeam * kRun) {
    const int count = std::min(int{kRun}, args.length - at);
    Run run = load(args.from, from + at * args.from_step, args.from_step, count);
    apply(Op::subtract, run, run_of(centre));
    if (args.kind == Kind::softmax) apply(Op::exp, run, run);
    apply(Op::multiply, run, run_of(scale));
    store(run, args.to, to + at * args.to_step, args.to_step, count);
  }
}

}  // namespace
}  // namespace penstock::kernels
