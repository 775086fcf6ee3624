// Means, variances and norms.
//
// A sum of elements or of their squares can overflow, or underflow, although the result fits. Such
// a row takes its result from a second fold, of elements that are scaled by a fixed power of two.
// Scaling is exact and commutes with rounding, so that fold is the first one with the exponent
// moved. The scales do not depend on the data, so one pass is still enough for a partial state.
#include <cmath>

#include "core/fail.hpp"
#include "ops/table.hpp"

namespace treefold::ops {
namespace {

using graph::Combiner;

using numerics::sum_step;

Terms mean(Decomposer& op) {
  const Term x = op.real(op.x());
  const Term sum = op.fold_counted(Combiner::Add, x);
  const Term usual = sum / op.count(x.type());
  if (!op.can_leave_range()) return {op.real_result(usual)};

  // Rounding can lift the mean of values near the greatest float above it, so it is clamped.
  const Term scaled = op.mean(x * (1 / sum_step));
  const Term limit = x.like(op.range().greatest / sum_step);
  const Term within = select(is_finite(scaled), max(min(scaled, limit), limit * -1), scaled);
  return {op.real_result(select_rarely(!is_finite(sum), within * sum_step, usual))};
}

/// A row of zeros has a sum of squares that looks as if it had underflowed, and needs no care.
Term has_nonzero(const Decomposer& op) {
  return op.fold_counted(Combiner::Max, op.x().as(DType::Bool));
}

struct Variance {
  Term value;
  Term mean;
  Term is_defined;  ///< There are enough elements.
};

/// A correction far below 0 makes a divisor so large that the quotient can underflow. The divisor
/// is then scaled by the square of this power of two, which is otherwise 1.
double divisor_scale(const Decomposer& op) {
  const double correction = op.options().correction;
  if (!std::isfinite(correction)) {
    fail(ErrorKind::InvalidArgument, "`correction` must be finite, not {}", correction);
  }
  return correction < -0x1p32 ? std::ldexp(1.0, -(std::ilogb(correction) / 2)) : 1;
}

Term times(Term value, double scale) { return scale == 1 ? value : value * scale; }

/// The variance and mean of the elements multiplied by `scale`, with the scaled divisor.
Variance variance(const Decomposer& op, double scale = 1) {
  const double shrink = divisor_scale(op);
  const Term x = times(op.real(op.x()), scale);
  const Term one = op.length().like(1);
  const Terms moments = fold(Combiner::Moments, {op.unless_skipped(x, x.like(0)), x.like(0),
                                                 op.mask().value_or(one).as(DType::Int64)});
  const Term n = (op.mask() ? moments[2] : op.length()).as(x.type());
  const Term divisor =
      times(n - op.real_option("correction", op.options().correction), shrink * shrink);
  const Term is_defined = (0 < divisor) & (0 < n);
  const Term quotient = moments[1] / select(is_defined, divisor, x.like(nan));
  // The variance of a row with an infinity must be NaN, but in a row of one element the sum of
  // squares stays 0. The mean does show it: mean - mean is then NaN, and is otherwise +0, which
  // changes no bit.
  return {quotient - (moments[0] - moments[0]), moments[0], is_defined};
}

Term has_overflowed(const Variance& variance) {
  return variance.is_defined & !is_finite(variance.value);
}

/// Squares that underflow cost a variance less than one unit in its last place, so only
/// overflow needs care.
Terms var(Decomposer& op) {
  const Variance usual = variance(op);
  const double shrink = divisor_scale(op);
  const Term plain = times(usual.value, shrink * shrink);
  if (!op.can_leave_range()) return {op.real_result(plain)};
  const double step = op.range().step;
  const Term of_large = variance(op, 1 / step).value * (step * shrink) * (step * shrink);
  return {op.real_result(select_rarely(has_overflowed(usual), of_large, plain))};
}

Terms stddev(Decomposer& op) {
  const Variance usual = variance(op);
  const double shrink = divisor_scale(op);
  const Term plain = times(sqrt(usual.value), shrink);
  if (!op.can_leave_range()) return {op.real_result(plain)};
  const double step = op.range().step;
  const Term of_large = sqrt(variance(op, 1 / step).value) * (step * shrink);
  const Term of_small = times(sqrt(variance(op, step).value) * (1 / step), shrink);
  const Term is_large = has_overflowed(usual);
  const Term is_small = (usual.value < op.range().least_normal) & has_nonzero(op) &
                        (abs(usual.mean) < numerics::least_safe_magnitude);
  return {op.real_result(
      select_rarely(is_large | is_small, select(is_large, of_large, of_small), plain))};
}

Terms var_mean(Decomposer& op) {
  // These two calls only fix the order of the folds: a stored partial state has the
  // unscaled ones first.
  variance(op);
  op.mean(op.real(op.x()));
  return {var(op)[0], mean(op)[0]};
}

Term euclidean_norm(const Decomposer& op, Term x) {
  const Term sum = op.sum(square(x));
  if (!op.can_leave_range()) return sqrt(sum);
  const double step = op.range().step;
  const Term of_large = sqrt(op.sum(square(x * (1 / step)))) * step;
  const Term of_small = sqrt(op.sum(square(x * step))) * (1 / step);
  const Term is_large = equal(sum, infinity);
  // Each square that underflows is off by up to half the least subnormal. All of them together cost
  // less than one rounding, unless the mean square is subnormal too.
  const Term is_small =
      (sum < op.length().as(x.type()) * op.range().least_normal) & has_nonzero(op);
  return select_rarely(is_large | is_small, select(is_large, of_large, of_small), sqrt(sum));
}

Terms norm(Decomposer& op) {
  const double order = op.options().ord;
  const Term x = op.real(op.x());
  if (order == 1) return {op.real_result(op.sum(abs(x)))};
  if (order == 2) return {op.real_result(euclidean_norm(op, x))};
  if (order == infinity)
    return {op.real_result(op.if_none_counted(op.fold_counted(Combiner::Max, abs(x)), 0))};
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
