// Means, variances and norms.
//
// A sum of elements or of their squares can overflow, or underflow, although the result fits. Such
// a row takes its result from a second fold, of elements that are scaled by a fixed power of two.
// Scaling is exact and commutes with rounding, so that fold is the first one with the exponent
// moved. The scales do not depend on the data, so one pass is still enough for a partial state.
#include <cmath>

#include "core/fail.hpp"
#include "ops/elementwise.hpp"
#include "ops/gradient_rule.hpp"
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

Term mean_part(const Differentiator& op, int result) {
  const Term incoming = op.incoming(result);
  return incoming / op.count(incoming.type());
}

Gradients mean_gradient(const Differentiator& op) { return {{"x", mean_part(op, 0)}}; }

/// A row of zeros has a sum of squares that looks as if it had underflowed, and needs no care.
Term has_nonzero(const Decomposer& op) {
  return op.fold_counted(Combiner::Max, op.x().as(DType::Bool));
}

struct Variance {
  Term value;
  Term mean;
  Term is_defined;  ///< There are enough elements.
  Term divisor;     ///< Scaled by the square of `divisor_scale`; NaN if it is not defined.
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

/// The variance and mean of `x`, with the scaled divisor.
Variance variance_of(const Decomposer& op, Term x) {
  const double shrink = divisor_scale(op);
  const Term one = op.length().like(1);
  const Terms moments = fold(Combiner::Moments, {op.unless_skipped(x, x.like(0)), x.like(0),
                                                 op.mask().value_or(one).as(DType::Int64)});
  const Term n = (op.mask() ? moments[2] : op.length()).as(x.type());
  const Term divisor =
      times(n - op.real_option("correction", op.options().correction), shrink * shrink);
  const Term is_defined = (0 < divisor) & (0 < n);
  const Term checked = select(is_defined, divisor, x.like(nan));
  const Term quotient = moments[1] / checked;
  // The variance of a row with an infinity must be NaN, but in a row of one element the sum of
  // squares stays 0. The mean does show it: mean - mean is then NaN, and is otherwise +0, which
  // changes no bit.
  return {quotient - (moments[0] - moments[0]), moments[0], is_defined, checked};
}

Variance variance(const Decomposer& op, double scale = 1) {
  return variance_of(op, times(op.real(op.x()), scale));
}

Term has_overflowed(const Variance& variance) {
  return variance.is_defined & !is_finite(variance.value);
}

Term has_underflowed(const Decomposer& op, const Variance& variance) {
  return (variance.value < op.range().least_normal) & has_nonzero(op) &
         (abs(variance.mean) < numerics::least_safe_magnitude);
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
  const Term is_small = has_underflowed(op, usual);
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

/// The power of two by which a gradient's formula multiplies a row, which is nearly always 1.
Term rare_scale(const Decomposer& op, Term is_large, Term is_small) {
  const Term one = op.real(op.x()).like(1);
  const double step = op.range().step;
  return select_rarely(is_large | is_small, select(is_large, one.like(1 / step), one.like(step)),
                       one);
}

Term variance_part(const Differentiator& op) {
  Term x = op.real(op.x());
  const double shrink = divisor_scale(op);
  Term undo = x.like(1);
  if (op.can_leave_range()) {
    const Term is_large = has_overflowed(variance(op));
    x = x * select_rarely(is_large, x.like(1 / op.range().step), x.like(1));
    undo = select_rarely(is_large, x.like(op.range().step), x.like(1));
  }
  const Variance row = variance_of(op, x);
  return (x - row.mean) * times(2 / row.divisor, shrink * shrink) * op.incoming() * undo;
}

Gradients var_gradient(const Differentiator& op) { return {{"x", variance_part(op)}}; }

Gradients var_mean_gradient(const Differentiator& op) {
  const Term of_variance = variance_part(op);
  return {{"x", of_variance + mean_part(op, 1)}};
}

/// 1 / x, but 0 for 0: where a root is 0, its gradient is taken to be 0.
Term reciprocal_or_zero(Term x) { return select(equal(x, 0), x.like(0), 1 / x); }

/// The gradient does not change with the row's scale, so that need not be undone.
Gradients stddev_gradient(const Differentiator& op) {
  Term x = op.real(op.x());
  if (op.can_leave_range()) {
    const Variance usual = variance(op);
    x = x * rare_scale(op, has_overflowed(usual), has_underflowed(op, usual));
  }
  const Variance row = variance_of(op, x);
  const Term slope = times(reciprocal_or_zero(row.divisor * sqrt(row.value)), divisor_scale(op));
  return {{"x", (x - row.mean) * slope * op.incoming()}};
}

// ---- Norms ----

/// Each square that underflows is off by up to half the least subnormal. All of them together cost
/// less than one rounding, unless the mean square is subnormal too.
Term squares_have_underflowed(const Decomposer& op, Term sum) {
  return (sum < op.length().as(sum.type()) * op.range().least_normal) & has_nonzero(op);
}

Term euclidean_norm(const Decomposer& op, Term x) {
  const Term sum = op.sum(square(x));
  if (!op.can_leave_range()) return sqrt(sum);
  const double step = op.range().step;
  const Term of_large = sqrt(op.sum(square(x * (1 / step)))) * step;
  const Term of_small = sqrt(op.sum(square(x * step))) * (1 / step);
  const Term is_large = equal(sum, infinity);
  const Term is_small = squares_have_underflowed(op, sum);
  return select_rarely(is_large | is_small, select(is_large, of_large, of_small), sqrt(sum));
}

/// The unit vector along `x`.
Term direction_of(const Decomposer& op, Term x) {
  if (op.can_leave_range()) {
    const Term sum = op.sum(square(x));
    x = x * rare_scale(op, equal(sum, infinity), squares_have_underflowed(op, sum));
  }
  return x * reciprocal_or_zero(sqrt(op.sum(square(x))));
}

/// The magnitude that a norm of this order tends to, as the order moves away from 0.
Term dominant_magnitude(const Decomposer& op, Term x, double order) {
  return op.fold_counted(order > 0 ? Combiner::Max : Combiner::Min, abs(x));
}

/// The exponent is not rounded to the accumulator.
Term power(Term x, double exponent) {
  return pow(x, x.with(x.graph().constant(DType::Float64, exponent)));
}

/// A norm of any order is `unit * sum^(1 / order)`, where `sum` is that of `ratio^order`.
struct PowerSum {
  /// With the dominant magnitude as the unit, the sum lies from 1 to the row's length. Powers below
  /// 1 cannot leave the range, but ratios can, so those orders do without.
  PowerSum(const Decomposer& op, Term x, double order)
      : unit(0 < order && order < 1 ? x.like(1) : dominant_magnitude(op, x, order)),
        ratio(abs(x) / unit),
        sum(op.sum(power(ratio, order))) {}

  /// Otherwise the norm is the unit itself: 0, infinite or NaN.
  Term is_ordinary() const { return (0 < unit) & (unit < infinity); }

  Term unit;
  Term ratio;
  Term sum;
};

double checked_order(const Decomposer& op) {
  const double order = op.options().ord;
  if (std::isnan(order)) fail(ErrorKind::InvalidArgument, "`ord` must be a number, not nan");
  return order;
}

Term norm_of_order(const Decomposer& op, Term x, double order) {
  if (order == 0) return op.sum(x.as(DType::Bool).as(DType::Int64)).as(x.type());
  if (order == 1) return op.sum(abs(x));
  if (order == 2) return euclidean_norm(op, x);
  if (order == -infinity) return dominant_magnitude(op, x, order);
  if (order == infinity) return op.if_none_counted(dominant_magnitude(op, x, order), 0);
  const PowerSum row(op, x, order);
  const Term norm = select(row.is_ordinary(), row.unit * power(row.sum, 1 / order), row.unit);
  return order > 0 ? op.if_none_counted(norm, 0) : norm;
}

Terms norm(Decomposer& op) {
  return {op.real_result(norm_of_order(op, op.real(op.x()), checked_order(op)))};
}

Gradients norm_gradient(const Differentiator& op) {
  const double order = checked_order(op);
  const Term x = op.real(op.x());
  const Term incoming = op.incoming();
  if (order == 0) return {{"x", x.like(0)}};
  if (order == 1) return {{"x", times_sign(incoming, x)}};
  if (order == 2) return {{"x", direction_of(op, x) * incoming}};
  if (std::isinf(order)) {
    const Term dominant = dominant_magnitude(op, x, order);
    return {{"x", times_sign(share_among_ties(op, incoming, abs(x), dominant), x)}};
  }
  const PowerSum row(op, x, order);
  const Term slope = power(row.ratio, order - 1) * power(row.sum, 1 / order - 1);
  const Term is_flat = equal(x, 0) | equal(row.unit, 0);
  return {{"x", select(is_flat, x.like(0), times_sign(slope * incoming, x))}};
}

}  // namespace

std::vector<OpRow> statistics_ops() {
  using enum Reduction;
  static constexpr GradientRule of_mean{.formula = mean_gradient, .reads_input = false};
  static constexpr GradientRule of_var{var_gradient};
  static constexpr GradientRule of_stddev{stddev_gradient};
  static constexpr GradientRule of_var_mean{var_mean_gradient};
  static constexpr GradientRule of_norm{norm_gradient};
  const std::vector<std::string_view> corrected{"axis", "correction"};
  return {
      {{.id = Mean, .name = "mean", .keywords = {"dtype", "skip_nan", "where", "exact"}},
       mean,
       &of_mean},
      {{Var, "var", corrected}, var, &of_var},
      {{Std, "std", corrected}, stddev, &of_stddev},
      {{.id = VarMean, .name = "var_mean", .parameters = corrected, .results = {"var", "mean"}},
       var_mean,
       &of_var_mean},
      {{Norm, "norm", {"axis", "ord"}}, norm, &of_norm},
  };
}

}  // namespace treefold::ops
