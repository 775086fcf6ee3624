#pragma once

#include <bitset>
#include <cstdint>

#include "treefold/dims.hpp"

namespace treefold {

using AxisSet = std::bitset<max_rank>;

/// Counts a negative axis from the end. Throws `InvalidAxis` if it is out of range for `shape`.
int resolve_axis(std::int64_t axis, const Dims& shape);

/// The same for a list, which must not repeat an axis.
AxisSet resolve_axes(const Dims& axes, const Dims& shape);

AxisSet every_axis(int rank);

/// `shape` without the reduced axes, or with a length of 1 along them.
Dims reduced_shape(const Dims& shape, AxisSet reduced, bool keepdims);

/// The number of elements that one output reduces.
std::int64_t reduced_length(const Dims& shape, AxisSet reduced);

/// The shape that both broadcast to, by NumPy's rules.
Dims broadcast_shapes(const Dims& a, const Dims& b);

}  // namespace treefold
