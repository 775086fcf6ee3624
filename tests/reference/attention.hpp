// Attention and its gradients, written plainly from docs/attention-numerics.md.
#pragma once

#include <vector>

#include "treefold/options.hpp"
#include "treefold/tensor.hpp"

namespace treefold::reference {

/// The results of a valid call of one of attention's ops on host views, dense and row-major.
std::vector<Tensor> attention(Reduction op, const TensorView& q, const ReduceOptions& options);

}  // namespace treefold::reference
