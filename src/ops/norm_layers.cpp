// The norm layers of neural networks.
//
// Each formula computes the row's statistics twice. The first time shows whether the row
// overflows, underflows or is nearly constant. The second time uses the row after a shift and an
// exact scaling that cure this. For nearly every row the shift is 0 and the scale is 1, so the
// two are the same and back ends do the work once (see graph/rare_rows.hpp). docs/numerics.md
// specifies every threshold here.
#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "ops/gradient_rule.hpp"
#include "ops/table.hpp"

namespace treefold::ops {
namespace {

using graph::Combiner;

constexpr double rms_eps = 1e-6;
constexpr double layer_eps = 1e-5;

double checked_eps(const Decomposer& op, double usual) {
  const double eps = op.options().eps.value_or(usual);
  if (!(eps >= 0)) fail(ErrorKind::InvalidArgument, "`eps` must be at least 0, not {}", eps);
  return eps;
}

/// The unit in the last place of 1.
double unit_of(Term value) { return std::ldexp(1.0, -dtype_info(value.type()).fraction_bits); }

/// `eps` for elements that were multiplied by `scale`.
Term scaled_eps(const Decomposer& op, double eps, Term scale) {
  const Term scaled = op.real_option("eps", eps) * scale * scale;
  const auto [least_normal, greatest, step] = op.range();
  if (eps == 0 || eps >= least_normal) return scaled;
  // So small an `eps` must be scaled up before it is rounded.
  return select(1 < scale, scale.like(std::max(eps * step * step, least_normal * unit_of(scale))),
                scaled);
}

/// `x * r * down * weight`, for an element where the first three underflow and the weight is large.
/// The weight then goes first. With a scale of 1 or more, such an `x` is itself subnormal.
Term weighted_first(Term x, Term r, Term down, Term weight) {
  const Term lift = select(r * down < 1, x.like(1), x.like(2 / unit_of(x)));
  return x * lift * (weight / lift * down * r);
}

/// A row before its weight and bias: `x * r * down`, where `down` is a power of two.
struct Normalized {
  Term x;
  Term r;
  std::optional<Term> down;
  /// With the row's statistics held still, its value changes with the input by `slope * scale`.
  Term slope;
  std::optional<Term> scale;

  Term value() const { return down ? x * r * *down : x * r; }
};

/// Applies the weight and the bias.
///
/// A large weight can bring back a normalised value that underflowed, or overflow where the bias
/// would have brought it back. Rows with such a weight redo just those elements.
Terms finish_layer(const Decomposer& op, const Normalized& row) {
  const auto [x, r, down, slope, scale] = row;
  const Term y = row.value();
  const auto given_weight = op.tensor("weight");
  const auto bias = op.tensor("bias");
  const auto plus_bias = [&](Term value) { return bias ? value + op.real(*bias) : value; };
  if (!given_weight) return {op.real_result(plus_bias(y))};

  const Term weight = op.real(*given_weight);
  const Term usual = plus_bias(y * weight);
  if (!op.can_leave_range() && !(bias && can_leave_range(given_weight->type(), y.type()))) {
    return {op.real_result(usual)};
  }
  constexpr double large = 1024;
  const Term has_underflowed =
      (abs(y) < op.range().least_normal) & (0 < abs(x)) & (0 < r) & (y.like(large) <= abs(weight));
  Term careful = select(has_underflowed,
                        plus_bias(weighted_first(x, r, down.value_or(y.like(1)), weight)), usual);
  if (bias) {
    const Term quarter = y * (weight * 0.25) + op.real(*bias) * 0.25;
    careful = select(is_finite(careful), careful, quarter * 4);
  }
  const Term is_large = !(fold(Combiner::Max, abs(weight)) < large);
  return {op.real_result(select_rarely(is_large, careful, usual))};
}

/// The mean of `h` times the normalised row. With x in place of that, the sum need not wait for the
/// row's statistics, which saves a pass. But it can overflow, and where `eps` lets `r` be large,
/// products that underflow would matter.
Term projection(const Decomposer& op, const Normalized& row, Term h, double eps) {
  const auto careful = [&] { return op.mean(h * row.value()); };
  if (eps < 0x1p-40) return careful();
  const Term quick = op.mean(h * (row.down ? row.x * *row.down : row.x)) * row.r;
  return select_rarely(!is_finite(quick), careful(), quick);
}

/// With h for the gradient of the normalised row y, that of the input is h less its parts along y
/// and, if the row `is_centered`, along the constant row, times the slope.
Gradients layer_gradients(const Differentiator& op, const Normalized& row, double eps,
                          bool is_centered) {
  const Term y = row.value();
  const auto weight = op.tensor("weight");
  const Term h = weight ? op.incoming() * op.real(*weight) : op.incoming();
  const Term along_y = y * projection(op, row, h, eps);
  const Term sloped = ((is_centered ? h - op.mean(h) : h) - along_y) * row.slope;
  return {{"x", row.scale ? sloped * *row.scale : sloped},
          {"weight", op.incoming() * y},
          {"bias", op.incoming()}};
}

Normalized by_root_mean_square(const Decomposer& op) {
  const double given_eps = checked_eps(op, rms_eps);
  const Term eps = op.real_option("eps", given_eps);
  const Term x = op.real(op.x());
  const Term padded = op.mean(square(x)) + eps;
  if (!op.can_leave_range()) return {x, 1 / sqrt(padded), {}, 1 / sqrt(padded), {}};

  // Small elements are scaled up before they are normalised, but large ones are scaled down after,
  // since their small neighbours would otherwise underflow.
  const auto [least_normal, greatest, step] = op.range();
  const Term one = x.like(1);
  const Term up =
      given_eps < least_normal ? select_rarely(padded < least_normal, x.like(step), one) : one;
  const Term down = select_rarely(greatest < padded, x.like(1 / step), one);
  const Term scale = down * up;
  const Term r = 1 / sqrt(op.mean(square(x * scale)) + scaled_eps(op, given_eps, scale));
  return {x * up, r, down, r, scale};
}

Terms rms_norm(Decomposer& op) { return finish_layer(op, by_root_mean_square(op)); }

Gradients rms_norm_gradient(const Differentiator& op) {
  return layer_gradients(op, by_root_mean_square(op), checked_eps(op, rms_eps),
                         /*is_centered=*/false);
}

/// What `layer_norm` subtracts from a row, and then multiplies it by.
struct Correction {
  Term is_needed;
  Term shift;
  Term scale;
};

/// Three kinds of row need one:
///
/// - A *flat* row deviates by only a few units in the last place of its mean, so that the
///   mean's rounding swamps the deviations. Subtracting its maximum is exact.
/// - In a *large* row, a sum overflows.
/// - In a *small* row, the mean is subnormal, or squares underflow and `eps` does not hide it.
Correction correction_for(const Decomposer& op, Term x, double given_eps) {
  const auto [least_normal, greatest, step] = op.range();
  const double unit = unit_of(x);
  const Term sum = op.fold_counted(Combiner::Add, x);
  const Term mean = op.mean(x);
  const Term power = op.mean(square(x - mean));
  const Term padded = power + op.real_option("eps", given_eps);

  // The mean of a constant row is off by at most two units in the last place. If all deviations are
  // 0 and the mean is too large for their squares to have underflowed, the mean is exact.
  const Term is_narrow = sqrt(power) * (op.length().as(x.type()) * (1 / (8 * unit))) < abs(sum);
  const Term may_be_inexact = (0 < power) | (abs(mean) < numerics::least_safe_magnitude);
  const Term is_large = !(padded < infinity);
  const Term is_unpadded = padded < least_normal;
  Term is_suspect = is_large | (is_narrow & may_be_inexact);
  if (given_eps < least_normal) is_suspect = is_suspect | is_unpadded;

  const Term highest = fold(Combiner::Max, x);
  const Term lowest = fold(Combiner::Min, x);
  // A lone outlier of a narrow row can lie sqrt(n) times as far out as its deviation.
  const Term spread = (sqrt(op.length().as(x.type())) + x.like(8)) * (16 * unit);
  const Term is_flat = is_finite(highest) & (highest - lowest <= abs(highest) * spread);
  const Term is_small = is_unpadded | (max(abs(highest), abs(lowest)) < 8 * least_normal / unit);
  // A larger step would make an ordinary `eps` overflow.
  const Term up = x.like(given_eps < least_normal ? step : 256 / unit);
  const Term scale = select(is_large, x.like(1 / step), select(is_small, up, x.like(1)));
  return {is_suspect, select_rarely(is_suspect, select(is_flat, highest, x.like(0)), x.like(0)),
          select_rarely(is_suspect, scale, x.like(1))};
}

Normalized by_deviation(const Decomposer& op) {
  const double given_eps = checked_eps(op, layer_eps);
  const Term x = op.real(op.x());
  const auto [is_needed, shift, scale] = correction_for(op, x, given_eps);
  const Term corrected = (x - shift) * scale;
  const Term centered = corrected - op.mean(corrected);
  const Term padded = op.mean(square(centered)) + scaled_eps(op, given_eps, scale);
  // Only a constant row can have nothing under the root, and that must give 0, not 0 / 0.
  const Term root = sqrt(padded);
  const Term r = 1 / select_rarely(is_needed, select(equal(padded, 0), x.like(1), root), root);
  // Scaling a constant row down has lost its `eps`, which alone decides its slope.
  const Term has_lost_eps = (scale < 1) & (padded < op.range().least_normal);
  const Term unscaled = 1 / sqrt(op.real_option("eps", given_eps));
  return {centered,
          r,
          {},
          select_rarely(is_needed, select(has_lost_eps, unscaled, r), r),
          select_rarely(is_needed, select(has_lost_eps, x.like(1), scale), x.like(1))};
}

Terms layer_norm(Decomposer& op) { return finish_layer(op, by_deviation(op)); }

Gradients layer_norm_gradient(const Differentiator& op) {
  return layer_gradients(op, by_deviation(op), checked_eps(op, layer_eps), /*is_centered=*/true);
}

}  // namespace

std::vector<OpRow> norm_layer_ops() {
  static constexpr GradientRule of_rms_norm{rms_norm_gradient};
  static constexpr GradientRule of_layer_norm{layer_norm_gradient};
  const auto layer = [](Reduction id, std::string_view name,
                        const std::vector<std::string_view>& parameters) {
    return OpInfo{.id = id,
                  .name = name,
                  .parameters = parameters,
                  .keywords = {"dtype"},
                  .default_axes = DefaultAxes::Last,
                  .result_shape = ResultShape::OfInput};
  };
  return {
      {layer(Reduction::RmsNorm, "rms_norm", {"weight", "eps", "axis"}), rms_norm, &of_rms_norm},
      {layer(Reduction::LayerNorm, "layer_norm", {"weight", "bias", "eps", "axis"}), layer_norm,
       &of_layer_norm},
  };
}

}  // namespace treefold::ops
