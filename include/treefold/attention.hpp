// Attention, and its backward pass. docs/attention.md describes them.
//
//   q: [batch, heads, queries, size]
//   k: [batch, key heads, keys, size]          `heads` is a multiple of `key heads`
//   v: [batch, key heads, keys, value size]
//
// All take the options `causal`, `mask` and `scale`, and a backward pass must be given the same
// ones as its forward pass.
#pragma once

#include <utility>
#include <vector>

#include "treefold/reduce.hpp"

namespace treefold {

/// What a backward pass needs of its forward pass.
struct AttentionSaved {
  Tensor result;      ///< [batch, heads, queries, value size]
  Tensor statistics;  ///< Of each query's scores.
};

/// Each has the shape and type of its tensor.
struct AttentionGradients {
  Tensor q;
  Tensor k;
  Tensor v;
};

/// softmax(scale * q @ k^T + mask) @ v. A query that sees no key gives 0.
Tensor attention(const TensorView& q, const TensorView& k, const TensorView& v,
                 ReduceOptions options = {});

/// The same result, with what the backward pass needs.
AttentionSaved attention_forward(const TensorView& q, const TensorView& k, const TensorView& v,
                                 ReduceOptions options = {});

/// `gradient` is that of the result.
AttentionGradients attention_backward(const TensorView& q, const TensorView& k, const TensorView& v,
                                      const TensorView& gradient, const AttentionSaved& saved,
                                      ReduceOptions options = {});

/// The gradient of an additive mask, as [batch, heads, queries, keys] in float32 or float64. `sum`
/// it over the axes along which the mask was broadcast.
Tensor attention_mask_backward(const TensorView& q, const TensorView& k, const TensorView& v,
                               const TensorView& gradient, const AttentionSaved& saved,
                               ReduceOptions options = {});

}  // namespace treefold
