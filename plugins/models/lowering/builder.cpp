#include "plugins/models/lowering/builder.hpp"

#include <algorithm>
#include <limits>

#include "kernels/infer/tensors.hpp"
#include "plugins/models/lowering/axes.hpp"

namespace penstock::lowering {

View Builder::add(const Dims& dims, const Order& order, bool is_half, Buffer::Role role) {
  const std::int64_t count = count_of(dims);
  if (count == 0 || count > std::numeric_limits<int>::max() / kChannelMultiple) {
    throw NotLowered("of a size of " + describe(dims));
  }
  const std::int64_t width = dims.empty() ? 1 : dims[order.back()];
  network.buffers.push_back({role, is_half, count / width, width});
  return dense_view(static_cast<int>(network.buffers.size()) - 1, dims, order);
}

View Builder::add_pixels(const Dims& dims, bool is_half, std::int64_t multiple) {
  const int index = add(dims, kChannelsLast, is_half).buffer;
  Buffer& buffer = network.buffers.back();
  buffer.width = round_up(dims[1], multiple);
  if (buffer.width > dims[1]) buffer.padded_from = dims[1];
  return dense_view(index, dims, kChannelsLast, buffer.width);
}

View Builder::add_constant(std::span<const float> numbers, const Dims& dims, const Order& order,
                           bool is_half) {
  constexpr std::int64_t kAlign = 256;
  View view = add(dims, order, is_half, Buffer::Role::constant);
  std::vector<float> laid(numbers.size());
  Dims place(dims.size());
  std::int64_t at = 0;
  for (const float number : numbers) {
    laid[at] = number;
    for (int axis = view.rank() - 1; axis >= 0; --axis) {
      at += view.steps[axis];
      if (++place[axis] < dims[axis]) break;
      at -= std::exchange(place[axis], 0) * view.steps[axis];
    }
  }
  Buffer& buffer = network.buffers.back();
  buffer.place = network.constants.size();
  network.constants.resize(buffer.place + round_up(laid.size() * buffer.number_bytes(), kAlign));
  kernels::from_floats(laid, is_half ? kernels::Number::f16 : kernels::Number::f32,
                       &network.constants[buffer.place]);
  return view;
}

View Builder::add_constant(std::span<const float> numbers, bool is_half) {
  return add_constant(numbers, {std::ssize(numbers)}, {0}, is_half);
}

void Builder::emit(Step step) {
  if (!fits_kernel(step)) throw NotLowered("with so many axes");
  network.steps.push_back(std::move(step));
}

void Builder::write(const Chain& chain, const View& to, bool pads) {
  emit({to, chain.operands, Map{chain.terms, pads}});
}

View Builder::as_pixels(const Chain& chain, bool is_half) {
  View to = add_pixels(chain.operands.front().dims, is_half);
  write(chain, to, buffer_of(to).padded_from > 0);
  return to;
}

std::optional<View> Builder::convolvable(const View& view, bool is_half) {
  Buffer& buffer = buffer_of(view);
  if (buffer.is_half != is_half || (view.dims[1] > 1 && view.steps[1] != 1)) return std::nullopt;
  const bool is_input = buffer.role == Buffer::Role::input;
  if (buffer.role != Buffer::Role::scratch && !(is_input && buffer.padded_from > 0)) {
    return std::nullopt;
  }
  View whole = view;
  whole.steps[1] = 1;
  if (view.dims[1] == buffer.padded_from && view.offset % buffer.width == 0) {
    whole.dims[1] = buffer.width;
  }
  // A picture has 4 channels. cuDNN takes those too, and faster than 8.
  const std::int64_t multiple = is_input ? buffer.width : kChannelMultiple;
  const std::int64_t pitch = view.dims[3] > 1   ? view.steps[3]
                             : view.dims[2] > 1 ? view.steps[2]
                                                : std::max(buffer.width, whole.dims[1]);
  constexpr std::int64_t kAlign = 16;
  if (view.offset * buffer.number_bytes() % kAlign != 0) return std::nullopt;
  const auto is_aligned = [multiple](std::int64_t count) { return count % multiple == 0; };
  if (!std::ranges::all_of(std::array{whole.dims[1], pitch, view.offset, buffer.elements()},
                           is_aligned)) {
    return std::nullopt;
  }
  const View packed = dense_view(view.buffer, whole.dims, kChannelsLast, pitch);
  if (packed.broadcast(whole.dims).steps != whole.broadcast(whole.dims).steps) return std::nullopt;
  if (packed.steps[0] * view.dims[0] != buffer.elements()) return std::nullopt;
  buffer.keeps_lines = true;
  return whole;
}

/// Makes one buffer a rectangle of another.
struct Builder::Move {
  /// Nothing if one of its axes goes from a line to the next by steps within a line.
  std::optional<View> of(const View& view) const {
    std::int64_t reach = view.offset % from_width;
    View moved = view;
    moved.buffer = to;
    moved.offset = (view.offset / from_width + line) * to_width + reach + column;
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (view.steps[axis] % from_width == 0) {
        moved.steps[axis] = view.steps[axis] / from_width * to_width;
      } else {
        reach += (view.dims[axis] - 1) * view.steps[axis];
      }
    }
    return reach < from_width ? std::optional(moved) : std::nullopt;
  }

  int from;
  int to;
  std::int64_t from_width;
  std::int64_t to_width;
  std::int64_t line;
  std::int64_t column;
};

std::optional<Builder::Move> Builder::move_for(const View& part, const View& target) {
  const Buffer& from = buffer_of(part);
  const Buffer& to = buffer_of(target);
  if (part.buffer == target.buffer || from.role != Buffer::Role::scratch ||
      to.role != Buffer::Role::scratch || from.is_half != to.is_half ||
      (from.width == 1 && to.width > 1) || (from.keeps_lines && from.lines != to.lines)) {
    return std::nullopt;
  }
  const Move move{part.buffer,
                  target.buffer,
                  from.width,
                  to.width,
                  target.offset / to.width - part.offset / from.width,
                  target.offset % to.width - part.offset % from.width};
  const bool stays_convolvable =
      from.width % kChannelMultiple != 0 ||
      (to.width % kChannelMultiple == 0 && move.column % kChannelMultiple == 0);
  const bool is_inside = move.line >= 0 && move.line + from.lines <= to.lines && move.column >= 0 &&
                         move.column + from.width <= to.width;
  return stays_convolvable && is_inside ? std::optional(move) : std::nullopt;
}

void Builder::for_each_view(const std::function<void(View&)>& visit) {
  for (Step& step : network.steps) {
    visit(step.to);
    std::ranges::for_each(step.from, visit);
  }
  elsewhere_(visit);
}

void Builder::move_into(std::span<View> parts, std::span<const View> targets) {
  for (std::size_t first = 0; first < parts.size(); ++first) {
    const std::optional<Move> move = move_for(parts[first], targets[first]);
    if (!move) continue;
    // All of the buffer must be among the parts, or the rest would overwrite their neighbours.
    std::int64_t covered = 0;
    for (std::size_t each = 0; each < parts.size(); ++each) {
      const auto moved = parts[each].buffer == move->from ? move->of(parts[each]) : std::nullopt;
      if (moved && moved->is_same(targets[each])) covered += count_of(moved->dims);
    }
    bool can_move = covered == network.buffers[move->from].elements();
    const auto for_its_views = [&](const auto& visit) {
      const auto if_its = [&](View& view) {
        if (view.buffer == move->from) visit(view);
      };
      for_each_view(if_its);
      std::ranges::for_each(parts, if_its);
    };
    if (can_move) for_its_views([&](View& view) { can_move = can_move && move->of(view); });
    if (!can_move) continue;
    network.buffers[move->to].keeps_lines |= network.buffers[move->from].keeps_lines;
    for_its_views([&](View& view) { view = *move->of(view); });
  }
}

}  // namespace penstock::lowering
