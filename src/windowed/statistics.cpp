#include <algorithm>
#include <cmath>
#include <limits>

#include "core/float_environment.hpp"
#include "core/memory.hpp"
#include "numerics/range.hpp"
#include "treefold/audit.hpp"
#include "windowed/scalars.hpp"
#include "windowed/windows.hpp"

namespace treefold {
namespace {

using graph::Combiner;
using graph::Graph;
using graph::no_value;
using graph::Op;
using graph::Value;

/// The partial state of a subtree: the unrounded fields of its folds.
struct State {
  std::uint64_t min;  ///< The bits of a value of the `widest_type`.
  std::uint64_t max;
  double sum;
  double squares;
  double center;  ///< This and the next two are the fields of `Combiner::Moments`.
  double deviations;
  std::int64_t finite;
  std::int64_t zeros;
  std::int64_t nans;
  std::int64_t first_bad;  ///< Within its window.
};

constexpr std::array combiners{Combiner::Min,     Combiner::Max, Combiner::Add, Combiner::Add,
                               Combiner::Moments, Combiner::Add, Combiner::Add, Combiner::Min};

/// Whether the sum and the sum of squares get folds of their own. Both can be derived from the
/// moments, to within rounding, and folding them takes half as long again. So it is done only for
/// integers and small tensors, where a user can tell the exact answer and would see the rounding.
bool folds_sums(const TensorView& x) { return !is_float(x.dtype) || x.size() < 1 << 16; }

/// A plain sum cannot underflow, and needs less room above than one of squares.
double scale_of_sum(double scale) { return scale < 1 ? 1 / numerics::sum_step : 1; }

/// A window's `State`. Skipping elements costs several times more than folding them all, so it is
/// done only if `masked`; on finite elements both graphs give the same bits. The sums and moments
/// are of the elements times `scale`.
Graph window_graph(DType type, bool with_sums, bool masked, double scale) {
  Graph graph;
  const Value input = graph.input(type);
  const Value x = type == DType::Bool ? graph.cast(input, DType::Int32) : graph.widen(input);
  const auto like = [&](Value value, double number) {
    return graph.constant(graph[value].type, number);
  };
  const Value finite = masked ? graph.map(Op::Less, graph.map(Op::Abs, x),
                                          like(x, std::numeric_limits<double>::infinity()))
                              : no_value;
  const auto fold_finite = [&](Combiner combiner, Value value) {
    const DType of = graph[value].type;
    const Value identity = graph.constant_bits(of, numerics::identity(combiner, of)[0]);
    return graph.fold(combiner, masked ? graph.select(finite, value, identity) : value);
  };
  const auto count = [&](Value condition) {
    return graph.fold(Combiner::Add, graph.cast(condition, DType::Int64));
  };

  const auto times = [&](double factor) {
    const Value wide = graph.cast(x, DType::Float64);
    return factor == 1 ? wide : graph.map(Op::Mul, wide, like(wide, factor));
  };
  const Value real = times(scale);
  graph.output(graph.cast(fold_finite(Combiner::Min, x), windowed::widest_type(type)));
  graph.output(graph.cast(fold_finite(Combiner::Max, x), windowed::widest_type(type)));
  for (const Value term : {times(scale_of_sum(scale)), graph.map(Op::Mul, real, real)}) {
    graph.output(with_sums ? fold_finite(Combiner::Add, term) : like(real, 0));
  }
  const std::array leaf{
      masked ? graph.select(finite, real, like(real, 0)) : real, like(real, 0),
      masked ? graph.cast(finite, DType::Int64) : graph.constant(DType::Int64, 1)};
  for (const Value field : graph.fold(Combiner::Moments, leaf)) graph.output(field);
  graph.output(count(graph.map(Op::Equal, x, like(x, 0))));
  if (masked) {
    graph.output(count(graph.map(Op::Not, graph.map(Op::Equal, x, x))));
    graph.output(graph.fold(Combiner::Min, graph.select(finite, graph.length(), graph.position())));
  }
  return graph;
}

State fold_window(const TensorView& window, bool with_sums, double scale) {
  const auto state =
      windowed::fold_into<State>(window_graph(window.dtype, with_sums, false, scale), {window});
  const auto is_finite = [](std::uint64_t bits) {
    return std::isfinite(std::bit_cast<double>(bits));
  };
  if (!is_float(window.dtype) || (is_finite(state.min) && is_finite(state.max))) return state;
  return windowed::fold_into<State>(window_graph(window.dtype, with_sums, true, scale), {window});
}

/// Continues the tree above the states of the window.
State merge(std::span<const State> states, DType wide_type) {
  if (states.size() == 1) return states[0];
  using enum DType;
  const std::array types{wide_type, wide_type, Float64, Float64, Float64,
                         Float64,   Int64,     Int64,   Int64,   Int64};
  Graph graph;
  std::vector<TensorView> fields;
  for (const DType type : types) {
    graph.input(type);
    fields.push_back(TensorView::strided(advance(states.data(), std::ssize(fields) * 8), type,
                                         {std::ssize(states)}, {sizeof(State) / 8}));
  }
  for (const Combiner combiner : combiners) {
    const int count = numerics::field_count(combiner);
    const auto merged = graph.fold(combiner, graph.inputs().subspan(graph.outputs().size(), count));
    for (int i = 0; i < count; ++i) graph.output(merged[i]);
  }
  return windowed::fold_into<State>(graph, fields);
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

double squares_of(const State& state, bool with_sums) {
  if (with_sums) return state.squares;
  return state.deviations + static_cast<double>(state.finite) * (state.center * state.center);
}

Statistics::Finite finish(const State& state, DType wide_type, bool with_sums) {
  const Scalar min = windowed::scalar_of(wide_type, state.min);
  const Scalar max = windowed::scalar_of(wide_type, state.max);
  const auto count = static_cast<double>(state.finite);
  return {.min = min,
          .max = max,
          .absmax = std::max(magnitude(max), magnitude(min), less),
          .mean = with_sums ? state.sum / count : state.center,
          .std = std::isfinite(state.center) ? std::sqrt(state.deviations / count) : std::nan(""),
          .norm = std::sqrt(squares_of(state, with_sums))};
}

/// Reads a float64 tensor again where a sum overflowed or underflowed, and corrects the figures by
/// the rules of `mean`, `std` and `norm`. No narrower type can leave the range of these sums.
void correct_for_range(Statistics::Finite& figures, const State& unscaled, const TensorView& x,
                       const WindowOptions& windows) {
  constexpr numerics::FloatRange range = numerics::range_of(DType::Float64);
  const bool with_sums = folds_sums(x);
  const auto with_scale = [&](double scale) {
    std::vector<State> states;
    for (windowed::FlatWindows window(x, windows); window.next();)
      states.push_back(fold_window(window.view(), with_sums, scale));
    return finish(merge(states, DType::Float64), DType::Float64, with_sums);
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
      unscaled.deviations / static_cast<double>(unscaled.finite) < range.least_normal;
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
  Statistics result{.elements = x.size()};
  std::vector<State> states;
  for (windowed::FlatWindows window(x, windows); window.next();) {
    const State& state = states.emplace_back(fold_window(window.view(), folds_sums(x), 1));
    if (!result.first_bad && state.finite < window.view().size()) {
      result.first_bad = window.coordinates(state.first_bad);
    }
    if (windows.on_progress) windows.on_progress(window.view().spec().bytes());
  }
  if (states.empty()) return result;

  const State whole = merge(states, windowed::widest_type(x.dtype));
  result.nans = whole.nans;
  result.infinities = result.elements - whole.finite - whole.nans;
  result.zeros = whole.zeros;
  if (whole.finite == 0) return result;
  result.finite = finish(whole, windowed::widest_type(x.dtype), folds_sums(x));
  if (x.dtype == DType::Float64) correct_for_range(*result.finite, whole, x, windows);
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
