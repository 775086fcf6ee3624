#include "reference/rows.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <stdexcept>

#include "reference/elementary.hpp"
#include "reference/product.hpp"

namespace treefold::reference {
namespace {

using enum Reduction;

constexpr float nan = NAN;
constexpr float infinity = INFINITY;

RowResults one(Number value) { return {{{value}, {}}}; }
RowResults two(Number first, Number second) { return {{{first}, {second}}}; }

std::int64_t count(const Row& row) { return std::ranges::count(row.counted, true); }

// ---- Comparisons and integers ----

/// What an extremum gives if every element is skipped.
Number nothing_found(DType type, bool largest) {
  if (is_float(type)) return nan;
  if (type == DType::Bool) return largest ? 0 : 1;
  return round_to(type, largest ? -infinity : infinity);
}

Number extremum(const Row& row, bool largest, bool of_magnitudes = false) {
  if (count(row) == 0) {
    return of_magnitudes && !is_float(row.type) ? 0 : nothing_found(row.type, largest);
  }
  const auto less = [](Number a, Number b) {
    return a < b || (a == b && std::signbit(a) && !std::signbit(b));
  };
  Number best = largest ? -infinity : infinity;
  for (std::size_t i = 0; i < row.x.size(); ++i) {
    if (!row.counted[i]) continue;
    const Number value = of_magnitudes ? std::abs(row.x[i]) : row.x[i];
    if (std::isnan(value)) return nan;
    if (largest ? less(best, value) : less(value, best)) best = value;
  }
  return best;
}

std::int64_t best_index(const Row& row, bool largest) {
  std::int64_t best = -1;
  for (std::int64_t i = 0; i < std::ssize(row.x); ++i) {
    if (!row.counted[i]) continue;
    if (std::isnan(row.x[i])) return i;
    if (best < 0 || (largest ? row.x[i] > row.x[best] : row.x[i] < row.x[best])) best = i;
  }
  return best;
}

RowResults best_with_index(const Row& row, bool largest) {
  const std::int64_t index = best_index(row, largest);
  return two(index < 0 ? nothing_found(row.type, largest) : row.x[index], index);
}

RowResults top(const Row& row, std::int64_t k, bool largest) {
  const auto less = [](Number a, Number b) { return std::isnan(b) ? !std::isnan(a) : a < b; };
  std::vector<std::int64_t> order(row.x.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::int64_t a, std::int64_t b) {
    return largest ? less(row.x[b], row.x[a]) : less(row.x[a], row.x[b]);
  });
  RowResults results;
  for (std::int64_t i = 0; i < k; ++i) {
    results[0].push_back(row.x[order[i]]);
    results[1].push_back(order[i]);
  }
  return results;
}

std::int64_t count_nonzero(const Row& row) {
  std::int64_t found = 0;
  for (std::size_t i = 0; i < row.x.size(); ++i) found += row.counted[i] && row.x[i] != 0 ? 1 : 0;
  return found;
}

Number wrapping_total(Reduction op, const Row& row) {
  std::uint64_t total = op == Prod ? 1 : 0;
  for (std::size_t i = 0; i < row.x.size(); ++i) {
    if (!row.counted[i]) continue;
    const std::uint64_t term = wrap(row.x[i]) * (op == Dot ? wrap(row.other[i]) : 1);
    total = op == Prod ? total * term : total + term;
  }
  return total;
}

RowResults reduce_exactly(Reduction op, const Row& row, const ReduceOptions& options) {
  switch (op) {
    case Min:
    case Max: return one(extremum(row, op == Max));
    case MinMax: return two(extremum(row, false), extremum(row, true));
    case AbsMax: return one(extremum(row, true, true));
    case ArgMin:
    case ArgMax: return one(best_index(row, op == ArgMax));
    case MinWithIndex:
    case MaxWithIndex: return best_with_index(row, op == MaxWithIndex);
    case TopK: return top(row, options.k, options.largest);
    case Any: return one(count_nonzero(row) > 0 ? 1 : 0);
    case All: return one(count_nonzero(row) == count(row) ? 1 : 0);
    case CountNonzero: return one(count_nonzero(row));
    default: return one(wrapping_total(op, row));
  }
}

// ---- Arithmetic in the accumulator T ----

template <typename T>
class Formulas {
 public:
  Formulas(const Row& row, const ReduceOptions& options)
      : row_(row), options_(options), x_(row.x.begin(), row.x.end()) {}

  RowResults reduce(Reduction op) const {
    switch (op) {
      case Sum: return one(sum(x_));
      case Prod: return one(x_.empty() ? 1 : product());
      case Dot: return one(sum(products(x_, Terms(row_.other.begin(), row_.other.end()))));
      case Mean: return one(mean_in_range());
      case Var: return one(variance_in_range());
      case Std: return one(deviation());
      case VarMean: return two(variance_in_range(), mean_in_range());
      case Norm: return one(norm());
      case RmsNorm: return each(rms_norm());
      case LayerNorm: return each(layer_norm());
      default: return softmax_family(op);
    }
  }

 private:
  using Terms = std::vector<T>;

  static constexpr T least = std::numeric_limits<T>::min();
  static constexpr T greatest = std::numeric_limits<T>::max();
  static constexpr T unit = std::numeric_limits<T>::epsilon();
  static constexpr T step = static_cast<T>(sizeof(T) == 4 ? 0x1p96 : 0x1p600);

  struct Moments {
    std::int64_t count;
    T mean;
    T squares;
  };

  static RowResults each(const Terms& terms) { return {{{terms.begin(), terms.end()}, {}}}; }

  static Terms minus(Terms terms, T amount) {
    for (T& term : terms) term -= amount;
    return terms;
  }

  static Terms times(Terms terms, T factor) {
    for (T& term : terms) term *= factor;
    return terms;
  }

  static Terms products(Terms terms, const Terms& factors) {
    for (std::size_t i = 0; i < terms.size(); ++i) terms[i] *= factors[i];
    return terms;
  }

  Terms masked(Terms terms, T instead) const {
    for (std::size_t i = 0; i < terms.size(); ++i) terms[i] = row_.counted[i] ? terms[i] : instead;
    return terms;
  }

  T sum(const Terms& terms) const {
    return count(row_) == 0 ? 0 : tree(masked(terms, -T{0}), std::plus<T>());
  }

  T mean(const Terms& terms) const { return sum(terms) / static_cast<T>(count(row_)); }

  T norm() const {
    const double order = options_.ord;
    if (order == 2) return euclidean_norm();
    Terms terms = x_;
    for (T& term : terms) term = order == 0 ? term != 0 : std::abs(term);
    if (order == 0 || order == 1) return sum(terms);
    if (count(row_) == 0) return order > 0 ? 0 : infinity;
    const T dominant = order > 0 && order < 1 ? 1 : extremum(row_, order > 0, true);
    if (std::isinf(order) || dominant == 0 || !std::isfinite(dominant)) return dominant;
    const auto power = [](double x, double y) {
      return static_cast<T>(x == 1 ? 1 : exp(log(x) * y));
    };
    for (T& term : terms) term = power(term / dominant, order);
    return dominant * power(sum(terms), 1 / order);
  }

  static Moments chan(const Moments& left, const Moments& right) {
    if (left.count == 0) return right;
    if (right.count == 0) return left;
    const T share = static_cast<T>(right.count) / static_cast<T>(left.count + right.count);
    const T delta = right.mean - left.mean;
    const T weight = static_cast<T>(left.count) * share;
    return {left.count + right.count, std::fma(delta, share, left.mean),
            std::fma(delta * weight, delta, left.squares + right.squares)};
  }

  Moments moments(const Terms& terms) const {
    std::vector<Moments> leaves;
    for (std::size_t i = 0; i < x_.size(); ++i) leaves.push_back({row_.counted[i], terms[i], 0});
    return tree(leaves, chan);
  }

  T shrink() const {
    const double correction = options_.correction;
    return correction < -0x1p32 ? std::ldexp(T{1}, -(std::ilogb(correction) / 2)) : 1;
  }

  T variance(const Terms& terms) const {
    const T divisor =
        (static_cast<T>(count(row_)) - static_cast<T>(options_.correction)) * (shrink() * shrink());
    if (count(row_) == 0 || divisor <= 0) return nan;
    const Moments whole = moments(terms);
    return std::isfinite(whole.mean) ? whole.squares / divisor : nan;
  }

  // ---- Rows that leave the range on the way ----

  T magnitude() const { return count(row_) == 0 ? 0 : extremum(row_, true, true); }
  T mean_square(const Terms& terms) const { return mean(products(terms, terms)); }

  T product() const {
    std::vector<Product<T>> leaves;
    for (const T term : masked(x_, 1)) leaves.push_back(Product<T>::of(term));
    return tree(leaves, std::multiplies<>()).value();
  }

  T mean_in_range() const {
    if (std::isfinite(sum(x_))) return mean(x_);
    const T scaled = mean(times(x_, 0x1p-64F));
    return std::isfinite(scaled) ? std::clamp<T>(scaled * 0x1p64F, -greatest, greatest) : scaled;
  }

  T variance_in_range() const {
    const T usual = variance(x_);
    return std::isfinite(usual)
               ? usual * (shrink() * shrink())
               : variance(times(x_, 1 / step)) * (step * shrink()) * (step * shrink());
  }

  T deviation() const {
    const T usual = variance(x_);
    if (!std::isfinite(usual)) return std::sqrt(variance(times(x_, 1 / step))) * (step * shrink());
    if (usual < least && std::abs(moments(x_).mean) < 0x1p-20)
      return std::sqrt(variance(times(x_, step))) / step * shrink();
    return std::sqrt(usual) * shrink();
  }

  T euclidean_norm() const {
    const auto squares = [&](T scale) { return sum(products(times(x_, scale), times(x_, scale))); };
    const T usual = squares(1);
    const T scale = usual > greatest                            ? 1 / step
                    : usual < static_cast<T>(x_.size()) * least ? step
                                                                : 1;
    return std::sqrt(squares(scale)) / scale;
  }

  static T scaled_eps(double eps, T scale) {
    if (eps == 0 || eps >= least || scale <= 1) return static_cast<T>(eps) * scale * scale;
    return std::max(static_cast<T>(eps * scale * scale), std::numeric_limits<T>::denorm_min());
  }

  Terms rms_norm() const {
    const double given = options_.eps.value_or(1e-6);
    const auto eps = static_cast<T>(given);
    const T padded = mean_square(x_) + eps;
    const T scale = padded > greatest ? 1 / step : padded < least ? step : 1;
    const T r = 1 / std::sqrt(mean_square(times(x_, scale)) + scaled_eps(given, scale));
    return scale < 1 ? weighted(x_, r, scale) : weighted(times(x_, scale), r, 1);
  }

  Terms layer_norm() const {
    if (x_.empty()) return {};
    const double given = options_.eps.value_or(1e-5);
    const auto eps = static_cast<T>(given);
    const T power = mean_square(minus(x_, mean(x_)));
    const bool is_large = !std::isfinite(power + eps);
    const bool is_narrow =
        std::sqrt(power) * (static_cast<T>(x_.size()) / (8 * unit)) < std::abs(sum(x_)) &&
        (power > 0 || std::abs(mean(x_)) < 0x1p-20);
    T shift = 0;
    T scale = 1;
    if (is_large || is_narrow || power + eps < least) {
      const auto highest = static_cast<T>(extremum(row_, true));
      const auto lowest = static_cast<T>(extremum(row_, false));
      const T spread = (std::sqrt(static_cast<T>(x_.size())) + 8) * (16 * unit);
      if (std::isfinite(highest) && highest - lowest <= std::abs(highest) * spread) shift = highest;
      if (power + eps < least || magnitude() < 8 * least / unit)
        scale = eps < least ? step : 256 / unit;
      if (is_large) scale = 1 / step;
    }
    const Terms corrected = times(minus(x_, shift), scale);
    const Terms centered = minus(corrected, mean(corrected));
    const T padded = mean_square(centered) + scaled_eps(given, scale);
    return weighted(centered, padded == 0 ? 1 : 1 / std::sqrt(padded), 1);
  }

  Terms weighted(Terms terms, T r, T down) const {
    const bool has_large_weight = std::ranges::any_of(
        row_.weight, [](Number w) { return !(std::abs(static_cast<T>(w)) < 1024); });
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const T x = terms[i];
      const T y = x * r * down;
      const T weight = row_.weight.empty() ? 1 : static_cast<T>(row_.weight[i]);
      terms[i] = y * weight;
      if (std::abs(y) < least && x != 0 && r > 0 && std::abs(weight) >= 1024) {
        const T lift = r * down < 1 ? 1 : 2 / unit;
        terms[i] = x * lift * (weight / lift * down * r);
      }
      if (row_.bias.empty()) continue;
      const auto bias = static_cast<T>(row_.bias[i]);
      terms[i] += bias;
      if (has_large_weight && !std::isfinite(terms[i]))
        terms[i] = (y * (weight / 4) + bias / 4) * 4;
    }
    return terms;
  }

  RowResults softmax_family(Reduction op) const {
    if (op == CrossEntropy) {
      return one(row_.id == options_.ignore_index ? 0 : 0 - softmax_family(LogProb)[0][0]);
    }
    const T m = count(row_) == 0 ? -infinity : extremum(row_, true);
    if (!std::isfinite(m)) {
      return op == LogSumExp ? one(m) : each(Terms(op == LogProb ? 1 : x_.size(), nan));
    }
    const Terms shifted = products(minus(masked(x_, -infinity), m),
                                   Terms(x_.size(), static_cast<T>(1 / options_.temperature)));
    Terms exponentials = shifted;
    for (T& term : exponentials) term = exp(term);
    const T s = sum(exponentials);
    if (op == LogSumExp) return one(m + log(s));
    if (op == Softmax) return each(products(exponentials, Terms(x_.size(), 1 / s)));
    if (op == LogSoftmax) return each(minus(shifted, log(s)));
    if (op != LogProb) throw std::logic_error("the reference lacks an op");
    const bool in_range = row_.id >= 0 && row_.id < x_.size();
    return one(in_range ? shifted[static_cast<std::size_t>(row_.id)] - log(s) : nan);
  }

  const Row& row_;
  const ReduceOptions& options_;
  Terms x_;
};

}  // namespace

bool is_exact(Reduction op, DType type, const ReduceOptions& options) {
  switch (op) {
    case Sum:
    case Prod:
    case Dot: return !is_float(type) && !is_float(options.dtype.value_or(type));
    case Min:
    case Max:
    case MinMax:
    case AbsMax:
    case ArgMin:
    case ArgMax:
    case MinWithIndex:
    case MaxWithIndex:
    case TopK:
    case Any:
    case All:
    case CountNonzero: return true;
    default: return false;
  }
}

bool accumulates_in_float64(DType type, const ReduceOptions& options) {
  return !is_float(type) || type == DType::Float64 || options.dtype == DType::Float64 ||
         (options.dtype && is_integer(*options.dtype) && size_of(*options.dtype) >= 4) ||
         options.accumulate == DType::Float64;
}

RowResults reduce_row(Reduction op, const Row& row, const ReduceOptions& options) {
  if (is_exact(op, row.type, options)) return reduce_exactly(op, row, options);
  return accumulates_in_float64(row.type, options) ? Formulas<double>(row, options).reduce(op)
                                                   : Formulas<float>(row, options).reduce(op);
}

}  // namespace treefold::reference
