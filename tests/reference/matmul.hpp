// The matrix product, written plainly from docs/numerics.md.
#pragma once

#include "treefold/options.hpp"
#include "treefold/tensor.hpp"

namespace treefold::reference {

/// The result of a valid call on host views, dense and row-major. It reads `bias`, `block`, `dtype`
/// and `accumulate`.
Tensor matmul(const TensorView& a, const TensorView& b, const ReduceOptions& options = {});

}  // namespace treefold::reference
