#pragma once

#include <string>
#include <utility>
#include <vector>

#include "treefold/allocator.hpp"
#include "treefold/options.hpp"
#include "treefold/tensor.hpp"

namespace treefold {

/// Runs any op, and returns its results on the device of `x`. With `options.out` it returns those
/// views, which may overlap an input. On a GPU the work is queued on `options.stream`.
std::vector<Tensor> reduce(Reduction op, const TensorView& x, const ReduceOptions& options = {},
                           const Allocator& allocator = {});

/// Whether `reduce` would make copies, as a `Plan` cannot run the call as it is: a tensor is on
/// another device than `options.device`, or an `out` may overlap another tensor.
bool needs_copies(const TensorView& x, const ReduceOptions& options);

namespace detail {

inline std::pair<Tensor, Tensor> as_pair(std::vector<Tensor> results) {
  return {std::move(results[0]), std::move(results[1])};
}

/// For an option that a function also takes as an argument, which would override it.
inline void refuse_if_set(bool is_set, const char* op, const char* option) {
  if (!is_set) return;
  throw Error(ErrorKind::InvalidArgument,
              std::string(op) + ": `" + option +
                  "` is given as an argument, so it cannot be an option too");
}

}  // namespace detail

// `reduce`, by name. `stddev` is `Reduction::Std`, since `std` is taken.

inline Tensor sum(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::Sum, x, options)[0];
}
inline Tensor prod(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::Prod, x, options)[0];
}
inline Tensor mean(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::Mean, x, options)[0];
}
inline Tensor min(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::Min, x, options)[0];
}
inline Tensor max(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::Max, x, options)[0];
}
inline Tensor absmax(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::AbsMax, x, options)[0];
}
inline Tensor argmin(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::ArgMin, x, options)[0];
}
inline Tensor argmax(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::ArgMax, x, options)[0];
}
inline Tensor any(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::Any, x, options)[0];
}
inline Tensor all(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::All, x, options)[0];
}
inline Tensor count_nonzero(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::CountNonzero, x, options)[0];
}
inline Tensor var(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::Var, x, options)[0];
}
inline Tensor stddev(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::Std, x, options)[0];
}
inline Tensor norm(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::Norm, x, options)[0];
}
inline Tensor logsumexp(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::LogSumExp, x, options)[0];
}
inline Tensor softmax(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::Softmax, x, options)[0];
}
inline Tensor log_softmax(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::LogSoftmax, x, options)[0];
}
inline Tensor rms_norm(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::RmsNorm, x, options)[0];
}
inline Tensor layer_norm(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::LayerNorm, x, options)[0];
}
inline Tensor cumsum(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::CumSum, x, options)[0];
}
inline Tensor cumprod(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::CumProd, x, options)[0];
}
inline Tensor cummax(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::CumMax, x, options)[0];
}
inline Tensor cummin(const TensorView& x, const ReduceOptions& options = {}) {
  return reduce(Reduction::CumMin, x, options)[0];
}
inline Tensor dot(const TensorView& x, const TensorView& y, ReduceOptions options = {}) {
  detail::refuse_if_set(options.other.has_value(), "dot", "other");
  options.other = y;
  return reduce(Reduction::Dot, x, options)[0];
}
inline Tensor matmul(const TensorView& a, const TensorView& b, ReduceOptions options = {}) {
  detail::refuse_if_set(options.other.has_value(), "matmul", "other");
  options.other = b;
  return reduce(Reduction::Matmul, a, options)[0];
}
inline Tensor log_prob(const TensorView& logits, const TensorView& ids,
                       ReduceOptions options = {}) {
  detail::refuse_if_set(options.ids.has_value(), "log_prob", "ids");
  options.ids = ids;
  return reduce(Reduction::LogProb, logits, options)[0];
}
inline Tensor cross_entropy(const TensorView& logits, const TensorView& ids,
                            ReduceOptions options = {}) {
  detail::refuse_if_set(options.ids.has_value(), "cross_entropy", "ids");
  options.ids = ids;
  return reduce(Reduction::CrossEntropy, logits, options)[0];
}

inline std::pair<Tensor, Tensor> var_mean(const TensorView& x, const ReduceOptions& options = {}) {
  return detail::as_pair(reduce(Reduction::VarMean, x, options));
}
inline std::pair<Tensor, Tensor> minmax(const TensorView& x, const ReduceOptions& options = {}) {
  return detail::as_pair(reduce(Reduction::MinMax, x, options));
}
inline std::pair<Tensor, Tensor> min_with_index(const TensorView& x,
                                                const ReduceOptions& options = {}) {
  return detail::as_pair(reduce(Reduction::MinWithIndex, x, options));
}
inline std::pair<Tensor, Tensor> max_with_index(const TensorView& x,
                                                const ReduceOptions& options = {}) {
  return detail::as_pair(reduce(Reduction::MaxWithIndex, x, options));
}
inline std::pair<Tensor, Tensor> topk(const TensorView& x, std::int64_t k,
                                      ReduceOptions options = {}) {
  detail::refuse_if_set(options.k != ReduceOptions{}.k && options.k != k, "topk", "k");
  options.k = k;
  return detail::as_pair(reduce(Reduction::TopK, x, options));
}

}  // namespace treefold
