// Where the tensors of a fused kernel lie in its domain.
//
// Fusion ignores axes of length 1, so that `keepdims` and reshapes that add such axes change
// nothing. A domain has none, and a tensor's *axis map* is the set of the domain's axes that its
// other axes run along, in order. In `y = x / sum(x, axis=1, keepdims=true) * w`, over a domain
// of [8, 64]:
//
//   x, y     [8, 64]   {0, 1}
//   the sum  [8, 1]    {0}
//   w        [64]      {1}
#pragma once

#include "core/axes.hpp"
#include "treefold/view.hpp"

namespace treefold::program {

/// `shape` without its axes of length 1.
Dims squeezed(const Dims& shape);

/// The same axes, as numbered in `squeezed(shape)`.
AxisSet squeezed_axes(const Dims& shape, AxisSet axes);

/// The axis map of an operand that is broadcast to `result`, which has `axis_map`.
AxisSet operand_axis_map(const Dims& operand, const Dims& result, AxisSet axis_map);

/// The view with the rank of the domain, and a length of 1 outside its axis map.
TensorView laid_along(const TensorView& view, AxisSet axis_map, int rank);

}  // namespace treefold::program
