#include "plugins/models/lowering/view.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace penstock::lowering {

Order row_major(int rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order View::order() const {
  Order order = row_major(rank());
  std::ranges::stable_sort(order, std::greater(), [&](int axis) {
    const bool is_free = dims[axis] == 1 || steps[axis] == 0;
    return is_free ? std::numeric_limits<std::int64_t>::max() : steps[axis];
  });
  return order;
}

View View::sliced(int axis, std::int64_t start, std::int64_t size, std::int64_t stride) const {
  View part = *this;
  part.offset += start * steps[axis];
  part.dims[axis] = size;
  if (size > 1) part.steps[axis] *= stride;
  return part;
}

View View::transposed(const Dims& axes) const {
  View turned{buffer, offset};
  for (const std::int64_t axis : axes) {
    turned.dims.push_back(dims.at(axis));
    turned.steps.push_back(steps.at(axis));
  }
  return turned;
}

View View::broadcast(const Dims& to) const {
  View wide{buffer, offset, to, Dims(to.size())};
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] > 1) wide.steps.at(axis + to.size() - dims.size()) = steps[axis];
  }
  return wide;
}

/// Axes that follow one another in memory make a stretch, which new axes may divide in any way.
std::optional<View> View::reshaped(const Dims& to) const {
  View result{buffer, offset, to, Dims(to.size())};
  int next = static_cast<int>(to.size()) - 1;
  for (int axis = rank() - 1; axis >= 0;) {
    const std::int64_t step = steps[axis];
    std::int64_t stretch = dims[axis--];
    if (stretch == 1) continue;
    while (axis >= 0 && (dims[axis] == 1 || steps[axis] == stretch * step)) stretch *= dims[axis--];
    std::int64_t taken = 1;
    for (; taken < stretch && next >= 0; taken *= to[next--]) result.steps[next] = taken * step;
    if (taken != stretch) return std::nullopt;
  }
  return result;
}

View View::without(int axis) const {
  View rest = *this;
  rest.dims.erase(rest.dims.begin() + axis);
  rest.steps.erase(rest.steps.begin() + axis);
  return rest;
}

bool View::is_same(const View& other) const {
  return buffer == other.buffer && offset == other.offset && dims == other.dims &&
         broadcast(dims).steps == other.broadcast(dims).steps;
}

View dense_view(int buffer, const Dims& dims, const Order& order, std::int64_t width) {
  View view{buffer, 0, dims, Dims(dims.size())};
  std::int64_t step = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    view.steps[*axis] = step;
    step *= axis == order.rbegin() ? std::max(dims[*axis], width) : dims[*axis];
  }
  return view;
}

Dims broadcast_dims(const Dims& a, const Dims& b) {
  Dims dims = a.size() > b.size() ? a : b;
  const Dims& shorter = a.size() > b.size() ? b : a;
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& size = dims[axis + dims.size() - shorter.size()];
    if (size == 1) size = shorter[axis];
  }
  return dims;
}

}  // namespace penstock::lowering
