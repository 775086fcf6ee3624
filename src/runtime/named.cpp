// The reductions by name.
#include "treefold/reduce.hpp"

namespace treefold {
namespace {

Tensor one(Reduction op, const TensorView& x, const ReduceOptions& options) {
  return std::move(reduce(op, x, options)[0]);
}

std::pair<Tensor, Tensor> two(Reduction op, const TensorView& x, const ReduceOptions& options) {
  std::vector<Tensor> results = reduce(op, x, options);
  return {std::move(results[0]), std::move(results[1])};
}

}  // namespace

using enum Reduction;

Tensor sum(const TensorView& x, const ReduceOptions& options) { return one(Sum, x, options); }
Tensor prod(const TensorView& x, const ReduceOptions& options) { return one(Prod, x, options); }
Tensor mean(const TensorView& x, const ReduceOptions& options) { return one(Mean, x, options); }
Tensor min(const TensorView& x, const ReduceOptions& options) { return one(Min, x, options); }
Tensor max(const TensorView& x, const ReduceOptions& options) { return one(Max, x, options); }
Tensor absmax(const TensorView& x, const ReduceOptions& options) { return one(AbsMax, x, options); }
Tensor argmin(const TensorView& x, const ReduceOptions& options) { return one(ArgMin, x, options); }
Tensor argmax(const TensorView& x, const ReduceOptions& options) { return one(ArgMax, x, options); }
Tensor any(const TensorView& x, const ReduceOptions& options) { return one(Any, x, options); }
Tensor all(const TensorView& x, const ReduceOptions& options) { return one(All, x, options); }
Tensor count_nonzero(const TensorView& x, const ReduceOptions& options) {
  return one(CountNonzero, x, options);
}
Tensor var(const TensorView& x, const ReduceOptions& options) { return one(Var, x, options); }
Tensor stddev(const TensorView& x, const ReduceOptions& options) { return one(Std, x, options); }
Tensor norm(const TensorView& x, const ReduceOptions& options) { return one(Norm, x, options); }
Tensor logsumexp(const TensorView& x, const ReduceOptions& options) {
  return one(LogSumExp, x, options);
}
Tensor softmax(const TensorView& x, const ReduceOptions& options) {
  return one(Softmax, x, options);
}
Tensor log_softmax(const TensorView& x, const ReduceOptions& options) {
  return one(LogSoftmax, x, options);
}
Tensor rms_norm(const TensorView& x, const ReduceOptions& options) {
  return one(RmsNorm, x, options);
}
Tensor layer_norm(const TensorView& x, const ReduceOptions& options) {
  return one(LayerNorm, x, options);
}
std::pair<Tensor, Tensor> var_mean(const TensorView& x, const ReduceOptions& options) {
  return two(VarMean, x, options);
}
std::pair<Tensor, Tensor> minmax(const TensorView& x, const ReduceOptions& options) {
  return two(MinMax, x, options);
}
std::pair<Tensor, Tensor> min_with_index(const TensorView& x, const ReduceOptions& options) {
  return two(MinWithIndex, x, options);
}
std::pair<Tensor, Tensor> max_with_index(const TensorView& x, const ReduceOptions& options) {
  return two(MaxWithIndex, x, options);
}

Tensor dot(const TensorView& x, const TensorView& y, ReduceOptions options) {
  options.other = y;
  return one(Dot, x, options);
}

Tensor log_prob(const TensorView& logits, const TensorView& ids, ReduceOptions options) {
  options.ids = ids;
  return one(LogProb, logits, options);
}

std::pair<Tensor, Tensor> topk(const TensorView& x, std::int64_t k, ReduceOptions options) {
  options.k = k;
  return two(TopK, x, options);
}

}  // namespace treefold
