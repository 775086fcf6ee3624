// The matrix product, written plainly from docs/numerics.md.
#pragma once

#include <span>

#include "reference/elements.hpp"
#include "treefold/options.hpp"
#include "treefold/tensor.hpp"

namespace treefold::reference {

using Terms = std::span<const Number>;

/// The chain `c` after the terms `a[i] * b[i]`, whose factors are of `type`. With `in_groups` it
/// takes group steps, and else one `fma` for each term. For float and double.
template <typename Float>
Float continue_chain(Float c, Terms a, Terms b, DType type, bool in_groups);

/// The result of a valid call on host views, dense and row-major. It reads `bias`, `block`, `dtype`
/// and `accumulate`.
Tensor matmul(const TensorView& a, const TensorView& b, const ReduceOptions& options = {});

}  // namespace treefold::reference
