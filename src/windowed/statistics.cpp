#include <algorithm>
#include <cmath>
#include <limits>

#include "core/float_environment.hpp"
#include "numerics/range.hpp"
#include "numerics/scalar.hpp"
#include "treefold/audit.hpp"
#include "windowed/summary.hpp"
#include "windowed/windows.hpp"

namespace treefold {
namespace {

using windowed::Summary;

/// Whether the sum and the sum of squares get folds of their own. Both can be derived from the
/// moments, to within rounding, and folding them takes half as long again. So it is done only for
/// integers and small tensors, where a user can tell the exact answer and would see the rounding.
bool folds_sums(const TensorView& x) { return !is_float(x.dtype) || x.size() < 1 << 16; }

/// A plain sum cannot underflow, and needs less room above than one of squares.
double scale_of_sum(double scale) { return scale < 1 ? 1 / numerics::sum_step : 1; }

/// The sums and moments are of the elements times `scale`.
Summary summary_of(const TensorView& x, const WindowOptions& windows, double scale = 1) {
  return windowed::summarise(x, {folds_sums(x), scale, scale_of_sum(scale)}, windows);
}

Scalar value_of_key(DType type, std::uint64_t key) {
  using namespace numerics;
  const u64 bits = cpu::bits_of_key(type, key);
  switch (type) {
    case DType::Float64: return tf_from_bits_f64(bits);
    case DType::Float32: return f64{tf_from_bits_f32(static_cast<u32>(bits))};
    case DType::Float16: return f64{tf_cast_f16_f32(static_cast<f16>(bits))};
    case DType::BFloat16: return f64{tf_cast_bf16_f32(static_cast<bf16>(bits))};
    case DType::Float8E4M3FN: return f64{tf_cast_e4m3_f32(static_cast<e4m3>(bits))};
    case DType::Float8E5M2: return f64{tf_cast_e5m2_f32(static_cast<e5m2>(bits))};
    case DType::UInt64: return bits;
    default: break;
  }
  const int spare_bits = is_signed_integer(type) ? 64 - 8 * size_of(type) : 0;
  return static_cast<i64>(bits << spare_bits) >> spare_bits;
}

/// Exact for every alternative wherever `long double` has 64 bits of precision or more.
bool less(const Scalar& a, const Scalar& b) {
  const auto widened = [](auto value) { return static_cast<long double>(value); };
  return std::visit(widened, a) < std::visit(widened, b);
}

Scalar magnitude(const Scalar& value) {
  if (const auto* real = std::get_if<double>(&value)) return std::abs(*real);
  const auto* integer = std::get_if<std::int64_t>(&value);
  return integer != nullptr && *integer < 0 ? Scalar(-static_cast<std::uint64_t>(*integer)) : value;
}

double squares_of(const cpu::Subtree& root, bool with_sums) {
  if (with_sums) return root.squares;
  return root.deviations + static_cast<double>(root.count) * (root.mean * root.mean);
}

Statistics::Finite finish(const Summary& summary, const TensorView& x) {
  const auto& [root, tally] = summary;
  const Scalar min = value_of_key(x.dtype, tally.least_key);
  const Scalar max = value_of_key(x.dtype, tally.greatest_key);
  const auto count = static_cast<double>(root.count);
  return {.min = min,
          .max = max,
          .absmax = std::max(magnitude(max), magnitude(min), less),
          .mean = folds_sums(x) ? root.sum / count : root.mean,
          .std = std::isfinite(root.mean) ? std::sqrt(root.deviations / count) : std::nan(""),
          .norm = std::sqrt(squares_of(root, folds_sums(x)))};
}

/// Reads a float64 tensor again where a sum overflowed or underflowed, and corrects the figures by
/// the rules of `mean`, `std` and `norm`. No narrower type can leave the range of these sums.
void correct_for_range(Statistics::Finite& figures, const cpu::Subtree& unscaled,
                       const TensorView& x, const WindowOptions& windows) {
  constexpr numerics::FloatRange range = numerics::range_of(DType::Float64);
  const bool with_sums = folds_sums(x);
  const auto with_scale = [&](double scale) {
    return finish(summary_of(x, {windows.bytes}, scale), x);
  };
  if (!std::isfinite(figures.mean) || !std::isfinite(figures.std) || !std::isfinite(figures.norm)) {
    const Statistics::Finite scaled = with_scale(1 / range.step);
    const double mean = scaled.mean * (with_sums ? numerics::sum_step : range.step);
    if (!std::isfinite(figures.mean))
      figures.mean = std::clamp(mean, -range.greatest, range.greatest);
    if (!std::isfinite(figures.std)) figures.std = scaled.std * range.step;
    if (!std::isfinite(figures.norm)) figures.norm = scaled.norm * range.step;
    return;
  }
  const double magnitude = std::get<double>(figures.absmax);
  const bool has_small_variance =
      unscaled.deviations / static_cast<double>(unscaled.count) < range.least_normal;
  if (!has_small_variance || magnitude == 0 || magnitude >= numerics::least_safe_magnitude) return;
  const Statistics::Finite scaled = with_scale(range.step);
  figures.std = scaled.std / range.step;
  if (squares_of(unscaled, with_sums) < static_cast<double>(x.size()) * range.least_normal)
    figures.norm = scaled.norm / range.step;
}

Statistics::Finite join(const Statistics::Finite& a, double a_count, const Statistics::Finite& b,
                        double b_count) {
  const double share = b_count / (a_count + b_count);
  // Each figure is worked out in units of a power of two near its terms, so that no square leaves
  // the range.
  const auto unit_near = [](std::initializer_list<double> terms) {
    const double greatest =
        std::abs(std::max(terms, [](double p, double q) { return std::abs(p) < std::abs(q); }));
    return greatest > 0 && std::isfinite(greatest) ? std::ldexp(1.0, std::ilogb(greatest)) : 1;
  };
  const double mean_unit = unit_near({a.mean, b.mean});
  const double delta = b.mean / mean_unit - a.mean / mean_unit;
  const double std_unit = unit_near({a.std, b.std, delta / 4 * mean_unit});
  const auto square = [](double value, double unit) { return (value / unit) * (value / unit); };
  const double variance =
      (1 - share) * square(a.std, std_unit) + share * square(b.std, std_unit) +
      (delta == 0 ? 0 : (1 - share) * share * square(delta, std_unit / mean_unit));
  const double norm_unit = unit_near({a.norm, b.norm});
  return {.min = std::min(a.min, b.min, less),
          .max = std::max(a.max, b.max, less),
          .absmax = std::max(a.absmax, b.absmax, less),
          .mean = (a.mean / mean_unit + delta * share) * mean_unit,
          .std = std::sqrt(variance) * std_unit,
          .norm = std::sqrt(square(a.norm, norm_unit) + square(b.norm, norm_unit)) * norm_unit};
}

double finite_count(const Statistics& part) {
  return static_cast<double>(part.elements - part.nans - part.infinities);
}

}  // namespace

Statistics statistics(const TensorView& x, const WindowOptions& windows) {
  const DefaultFloatEnvironment environment;
  const Summary summary = summary_of(x, windows);
  const auto& [root, tally] = summary;
  Statistics result{.elements = x.size(),
                    .nans = tally.nans,
                    .infinities = x.size() - root.count - tally.nans,
                    .zeros = tally.zeros};
  if (root.count < x.size()) result.first_bad = windowed::coordinates_of(tally.first_bad, x.shape);
  if (root.count == 0) return result;
  result.finite = finish(summary, x);
  if (x.dtype == DType::Float64) correct_for_range(*result.finite, root, x, windows);
  return result;
}

Statistics total_of(std::span<const Statistics> parts) {
  const DefaultFloatEnvironment environment;
  Statistics total;
  for (const Statistics& part : parts) {
    if (total.finite && part.finite) {
      total.finite = join(*total.finite, finite_count(total), *part.finite, finite_count(part));
    } else if (part.finite) {
      total.finite = part.finite;
    }
    total.elements += part.elements;
    total.nans += part.nans;
    total.infinities += part.infinities;
    total.zeros += part.zeros;
  }
  return total;
}

}  // namespace treefold
