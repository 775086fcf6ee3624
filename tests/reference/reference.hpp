// Every reduction, written plainly from docs/numerics.md. It shares no arithmetic with the library.
#pragma once

#include <cstdint>
#include <vector>

#include "treefold/options.hpp"
#include "treefold/tensor.hpp"

namespace treefold::reference {

/// The results of a valid call on host views, dense and row-major. Options that only say where or
/// how a call runs are ignored, and so is `out`.
std::vector<Tensor> reduce(Reduction op, const TensorView& x, const ReduceOptions& options = {});

/// A shape, seen as `rows` results that each reduce `length` elements.
struct AxisSplit {
  Dims kept;               ///< The shape without the reduced axes.
  Dims with_ones;          ///< The shape with a length of 1 along them.
  Dims kept_then_reduced;  ///< The order of axes that lists the elements row by row.
  std::int64_t rows = 1;
  std::int64_t length = 1;
};

AxisSplit split_axes(Reduction op, const Dims& shape, const ReduceOptions& options);

}  // namespace treefold::reference
