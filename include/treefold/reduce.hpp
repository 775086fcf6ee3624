#pragma once

#include <utility>
#include <vector>

#include "treefold/options.hpp"
#include "treefold/tensor.hpp"

namespace treefold {

/// Runs any op, and returns its results on the device of `x`. With `options.out` it returns those
/// views, which may overlap an input. On a GPU the work is queued on `options.stream`.
std::vector<Tensor> reduce(Reduction op, const TensorView& x, const ReduceOptions& options = {});

/// Whether `reduce` would make copies, as a `Plan` cannot run the call as it is: a tensor is on
/// another device than `options.device`, or an `out` may overlap another tensor.
bool needs_copies(const TensorView& x, const ReduceOptions& options);

// `reduce`, by name. `stddev` is `Reduction::Std`, since `std` is taken.
Tensor sum(const TensorView& x, const ReduceOptions& options = {});
Tensor prod(const TensorView& x, const ReduceOptions& options = {});
Tensor mean(const TensorView& x, const ReduceOptions& options = {});
Tensor min(const TensorView& x, const ReduceOptions& options = {});
Tensor max(const TensorView& x, const ReduceOptions& options = {});
Tensor absmax(const TensorView& x, const ReduceOptions& options = {});
Tensor argmin(const TensorView& x, const ReduceOptions& options = {});
Tensor argmax(const TensorView& x, const ReduceOptions& options = {});
Tensor any(const TensorView& x, const ReduceOptions& options = {});
Tensor all(const TensorView& x, const ReduceOptions& options = {});
Tensor count_nonzero(const TensorView& x, const ReduceOptions& options = {});
Tensor var(const TensorView& x, const ReduceOptions& options = {});
Tensor stddev(const TensorView& x, const ReduceOptions& options = {});
Tensor norm(const TensorView& x, const ReduceOptions& options = {});
Tensor logsumexp(const TensorView& x, const ReduceOptions& options = {});
Tensor softmax(const TensorView& x, const ReduceOptions& options = {});
Tensor log_softmax(const TensorView& x, const ReduceOptions& options = {});
Tensor rms_norm(const TensorView& x, const ReduceOptions& options = {});
Tensor layer_norm(const TensorView& x, const ReduceOptions& options = {});
Tensor dot(const TensorView& x, const TensorView& y, ReduceOptions options = {});
Tensor log_prob(const TensorView& logits, const TensorView& ids, ReduceOptions options = {});

std::pair<Tensor, Tensor> var_mean(const TensorView& x, const ReduceOptions& options = {});
std::pair<Tensor, Tensor> minmax(const TensorView& x, const ReduceOptions& options = {});
std::pair<Tensor, Tensor> min_with_index(const TensorView& x, const ReduceOptions& options = {});
std::pair<Tensor, Tensor> max_with_index(const TensorView& x, const ReduceOptions& options = {});
std::pair<Tensor, Tensor> topk(const TensorView& x, std::int64_t k, ReduceOptions options = {});

}  // namespace treefold
