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
#include "ops/table.hpp"

namespace treefold::ops {
namespace {

using graph::Combiner;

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

Terms with_weight_and_bias(const Decomposer& op, Term y) {
  if (const auto weight = op.tensor("weight")) y = y * op.real(*weight);
  if (const auto bias = op.tensor("bias")) y = y + op.real(*bias);
  return {op.real_result(y)};
}

Terms rms_norm(Decomposer& op) {
  const double given_eps = checked_eps(op, 1e-6);
  const Term eps = op.real_option("eps", given_eps);
  const Term x = op.real(op.x());
  const Term padded = op.mean(square(x)) + eps;
  if (!op.can_leave_range()) return with_weight_and_bias(op, x * (1 / sqrt(padded)));

  // Small elements are scaled up before they are normalised, but large ones are scaled down after,
  // since their small neighbours would otherwise underflow.
  const auto [least_normal, greatest, step] = op.range();
  const Term one = x.like(1);
  const Term up =
      given_eps < least_normal ? select_rarely(padded < least_normal, x.like(step), one) : one;
  const Term down = select_rarely(greatest < padded, x.like(1 / step), one);
  const Term scale = down * up;
  const Term r = 1 / sqrt(op.mean(square(x * scale)) + scaled_eps(op, given_eps, scale));
  return with_weight_and_bias(op, x * up * r * down);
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

Terms layer_norm(Decomposer& op) {
  const double given_eps = checked_eps(op, 1e-5);
  const Term x = op.real(op.x());
  const auto [is_needed, shift, scale] = correction_for(op, x, given_eps);
  const Term corrected = (x - shift) * scale;
  const Term centered = corrected - op.mean(corrected);
  const Term padded = op.mean(square(centered)) + scaled_eps(op, given_eps, scale);
  // Only a constant row can have nothing under the root, and that must give 0, not 0 / 0.
  const Term root = sqrt(padded);
  const Term r = 1 / select_rarely(is_needed, select(equal(padded, 0), x.like(1), root), root);
  return with_weight_and_bias(op, centered * r);
}

}  // namespace

std::vector<OpRow> norm_layer_ops() {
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
      {layer(Reduction::RmsNorm, "rms_norm", {"weight", "eps", "axis"}), rms_norm},
      {layer(Reduction::LayerNorm, "layer_norm", {"weight", "bias", "eps", "axis"}), layer_norm},
  };
}

}  // namespace treefold::ops
