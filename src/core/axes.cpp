#include "core/axes.hpp"

#include "core/fail.hpp"

namespace treefold {

int resolve_axis(std::int64_t axis, const Dims& shape) {
  const int rank = shape.size();
  if (rank == 0) {
    fail(ErrorKind::InvalidAxis, "axis {} is out of range for a scalar, which has no axes", axis);
  }
  if (axis < -rank || axis >= rank) {
    fail(ErrorKind::InvalidAxis, "axis {} is out of range for shape {}; use {} to {}", axis,
         to_string(shape), -rank, rank - 1);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

AxisSet resolve_axes(const Dims& axes, const Dims& shape) {
  AxisSet set;
  for (const std::int64_t given : axes) {
    const int axis = resolve_axis(given, shape);
    if (set[axis]) {
      fail(ErrorKind::InvalidAxis, "axis {} is repeated in {}; name each axis once", axis,
           to_string(axes));
    }
    set[axis] = true;
  }
  return set;
}

AxisSet every_axis(int rank) { return {(1ULL << rank) - 1}; }

Dims reduced_shape(const Dims& shape, AxisSet reduced, bool keepdims) {
  Dims result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!reduced[axis] || keepdims) result.push_back(reduced[axis] ? 1 : shape[axis]);
  }
  return result;
}

std::int64_t reduced_length(const Dims& shape, AxisSet reduced) {
  return element_count(reduced_shape(shape, ~reduced, false));
}

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (int i = 0; i < shorter.size(); ++i) {
    std::int64_t& length = result[result.size() - shorter.size() + i];
    if (length == 1) length = shorter[i];
    if (shorter[i] != 1 && shorter[i] != length) {
      fail(ErrorKind::InvalidArgument, "shapes {} and {} do not broadcast together", to_string(a),
           to_string(b));
    }
  }
  return result;
}

}  // namespace treefold
