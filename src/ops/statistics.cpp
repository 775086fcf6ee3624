// Means, variances and norms.
#include <cmath>

#include "core/fail.hpp"
#include "ops/table.hpp"

namespace treefold::ops {
namespace {

using graph::Combiner;

Terms mean(Decomposer& op) { return {op.real_result(op.mean(op.real(op.x())))}; }

Term variance(const Decomposer& op) {
  const double correction = op.options().correction;
  if (!std::isfinite(correction)) {
    fail(ErrorKind::InvalidArgument, "`correction` must be finite, not {}", correction);
  }
  const Term x = op.real(op.x());
  const Term one = op.length().like(1);
  const Terms moments = fold(Combiner::Moments, {op.unless_skipped(x, x.like(0)), x.like(0),
                                                 op.mask().value_or(one).as(DType::Int64)});
  const Term n = (op.mask() ? moments[2] : op.length()).as(x.type());
  const Term divisor = n - op.real_option("correction", correction);
  const Term quotient = moments[1] / select((0 < divisor) & (0 < n), divisor, x.like(nan));
  // A lone infinity has no deviation to spoil the squares, but it always spoils the mean. The
  // mean less itself is then NaN, and otherwise +0, which changes no bit.
  return quotient - (moments[0] - moments[0]);
}

Terms var(Decomposer& op) { return {op.real_result(variance(op))}; }
Terms stddev(Decomposer& op) { return {op.real_result(sqrt(variance(op)))}; }
Terms var_mean(Decomposer& op) { return {var(op)[0], mean(op)[0]}; }

Terms norm(Decomposer& op) {
  const double order = op.options().ord;
  const Term x = op.real(op.x());
  if (order == 1) return {op.real_result(op.sum(abs(x)))};
  if (order == 2) return {op.real_result(sqrt(op.sum(square(x))))};
  if (order == infinity) {
    return {op.real_result(op.if_none_counted(op.fold_counted(Combiner::Max, abs(x)), 0))};
  }
  fail(ErrorKind::InvalidArgument, "order {} is not offered; use 1, 2 or inf", order);
}

}  // namespace

std::vector<OpRow> statistics_ops() {
  using enum Reduction;
  const std::vector<std::string_view> corrected{"axis", "correction"};
  return {
      {{Mean, "mean"}, mean},
      {{Var, "var", corrected}, var},
      {{Std, "std", corrected}, stddev},
      {{.id = VarMean, .name = "var_mean", .parameters = corrected, .results = {"var", "mean"}},
       var_mean},
      {{Norm, "norm", {"axis", "ord"}}, norm},
  };
}

}  // namespace treefold::ops
