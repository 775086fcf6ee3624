#include "plan/recipes.hpp"

#include <limits>
#include <utility>

#include "core/fail.hpp"
#include "numerics/types.hpp"
#include "plan/option_checks.hpp"

namespace treefold::plan {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// Writes one reduction into a graph. The order in which a recipe makes its folds is the order of
/// its stored partial states, and must not change.
class Recipe {
 public:
  Recipe(Graph& graph, const Sources& sources, const ReduceOptions& options, bool empty)
      : graph_(graph),
        sources_(sources),
        options_(options),
        empty_(empty),
        input_type_(graph[sources.x].type),
        x_(graph.widen(sources.x)),
        mask_(sources.where) {
    if (options.skip_nan && is_float(input_type_)) {
      const Value is_number = graph_.map(Op::Equal, x_, x_);
      mask_ = mask_ == no_value ? is_number : graph_.map(Op::Min, mask_, is_number);
    }
  }

  std::vector<Value> expand(Reduction op) {
    using enum Reduction;
    switch (op) {
      case Sum: return {total(sum(summand(x_)))};
      case Prod: return {total(fold(Combiner::Mul, summand(x_)))};
      case Dot: return {total(sum(product()))};
      case Mean: return {real_result(mean(real(x_)))};
      case Min: return {extremum(Combiner::Min)};
      case Max: return {extremum(Combiner::Max)};
      case MinMax: return {extremum(Combiner::Min), extremum(Combiner::Max)};
      case AbsMax: return {absmax()};
      case ArgMin: return {index(best(Combiner::ArgMin).second, options_.dtype)};
      case ArgMax: return {index(best(Combiner::ArgMax).second, options_.dtype)};
      case MinWithIndex: return with_index(Combiner::ArgMin);
      case MaxWithIndex: return with_index(Combiner::ArgMax);
      case Any: return {result(fold(Combiner::Max, nonzero()), DType::Bool)};
      case All: return {result(fold(Combiner::Min, nonzero()), DType::Bool)};
      case CountNonzero:
        return {result(fold(Combiner::Add, graph_.cast(nonzero(), DType::Int64)), DType::Int64)};
      case Var: return {real_result(variance())};
      case Std: return {real_result(graph_.map(Op::Sqrt, variance()))};
      case VarMean: return {real_result(variance()), real_result(mean(real(x_)))};
      case Norm: return {real_result(norm())};
      case LogSumExp: return {real_result(logsumexp())};
      case LogProb: return {log_prob()};
      case Softmax: return {real_result(softmax())};
      case LogSoftmax: return {real_result(log_softmax(logits()))};
      case RmsNorm: return {real_result(normalize(real(x_), 1e-6))};
      case LayerNorm: return {real_result(normalize(centered(), 1e-5))};
      case TopK: break;
    }
    fail(ErrorKind::InvalidArgument, "{} is a selection, not a fold", to_string(op));
  }

 private:
  // ---- Types ----

  DType type(Value value) const { return graph_[value].type; }
  Value like(Value value, double number) { return graph_.constant(type(value), number); }

  /// Converts to the float accumulator.
  Value real(Value value) {
    const bool wide = input_type_ == DType::Float64 || !is_float(input_type_) ||
                      options_.dtype == DType::Float64 || options_.accumulate == DType::Float64;
    return graph_.cast(value, wide ? DType::Float64 : DType::Float32);
  }

  /// Converts to the accumulator of a sum, where integers wrap unless a float result is asked for.
  Value summand(Value value) {
    if (is_float(options_.dtype.value_or(input_type_)) || is_float(input_type_)) return real(value);
    const bool is_unsigned = is_integer(input_type_) && !is_signed_integer(input_type_);
    return graph_.cast(value, is_unsigned ? DType::UInt64 : DType::Int64);
  }

  /// The input's type, as far as it can be a result.
  DType own_type() const { return numerics::is_float8(input_type_) ? DType::Float32 : input_type_; }

  Value result(Value value, DType usual) {
    return graph_.cast(value, options_.dtype.value_or(usual));
  }
  Value real_result(Value value) {
    return result(value, is_float(input_type_) ? own_type() : DType::Float64);
  }
  Value total(Value value) {
    return result(value, is_float(input_type_) ? own_type() : type(value));
  }
  Value index(Value value, std::optional<DType> wanted) {
    return graph_.cast(value, wanted.value_or(DType::Int64));
  }

  // ---- Skipped elements ----

  Value unless_skipped(Value value, Value instead) {
    return mask_ == no_value ? value : graph_.select(mask_, value, instead);
  }

  Value if_none_counted(Value value, double instead) {
    if (empty_) return like(value, instead);
    if (mask_ == no_value) return value;
    const Value some = graph_.fold(Combiner::Max, mask_);
    return graph_.select(some, value, like(value, instead));
  }

  Value count(DType as) {
    if (mask_ == no_value) return graph_.cast(graph_.length(), as);
    return graph_.cast(graph_.fold(Combiner::Add, graph_.cast(mask_, DType::Int64)), as);
  }

  Value identity(Combiner combiner, DType of) {
    return graph_.constant_bits(of, numerics::identity(combiner, of)[0]);
  }

  Value fold(Combiner combiner, Value value) {
    return graph_.fold(combiner, unless_skipped(value, identity(combiner, type(value))));
  }

  // ---- Sums ----

  /// The identity of a float sum is -0, but a sum of nothing is +0.
  Value sum(Value value) {
    const Value tree = fold(Combiner::Add, value);
    return is_float(type(value)) ? if_none_counted(tree, 0) : tree;
  }

  Value mean(Value value) {
    const Value tree = fold(Combiner::Add, value);
    return graph_.map(Op::Div, tree, count(type(value)));
  }

  Value product() {
    const Value left = summand(x_);
    return graph_.map(Op::Mul, left, summand(sources_.other));
  }

  Value square(Value value) { return graph_.map(Op::Mul, value, value); }
  Value nonzero() { return graph_.cast(x_, DType::Bool); }

  Value norm() {
    if (options_.ord == 2) return graph_.map(Op::Sqrt, sum(square(real(x_))));
    const Value magnitude = graph_.map(Op::Abs, real(x_));
    if (options_.ord == 1) return sum(magnitude);
    return if_none_counted(fold(Combiner::Max, magnitude), 0);
  }

  Value variance() {
    const Value x = real(x_);
    const Value zero = like(x, 0);
    const std::array leaf{
        unless_skipped(x, zero), zero,
        graph_.cast(mask_ == no_value ? graph_.constant(DType::Int64, 1) : mask_, DType::Int64)};
    const auto [center, squares, counted] = graph_.fold(Combiner::Moments, leaf);
    const Value n = mask_ == no_value ? count(type(x)) : graph_.cast(counted, type(x));
    const Value divisor = graph_.map(Op::Sub, n, like(x, options_.correction));
    const Value valid =
        graph_.map(Op::Min, graph_.map(Op::Less, zero, divisor), graph_.map(Op::Less, zero, n));
    const Value quotient =
        graph_.map(Op::Div, squares, graph_.select(valid, divisor, like(x, nan)));
    // A lone infinity has no deviation to spoil the squares, but it always spoils the mean. The
    // mean less itself is then NaN, and otherwise +0, which changes no bit.
    return graph_.map(Op::Sub, quotient, graph_.map(Op::Sub, center, center));
  }

  Value is_finite(Value value) {
    const Value magnitude = graph_.map(Op::Abs, value);
    return graph_.map(Op::Less, magnitude, like(value, infinity));
  }

  // ---- Extrema ----

  void require_elements() const {
    if (!empty_) return;
    fail(ErrorKind::InvalidArgument,
         "the reduced axes hold no elements, and an extremum of nothing is undefined");
  }

  /// The identity of the input's own type, which for a narrow integer is not that of int32.
  Value own_identity(Combiner combiner) {
    const DType own = is_float(input_type_) ? type(x_) : input_type_;
    const std::uint64_t bits = numerics::working_bits(own, numerics::identity(combiner, own)[0]);
    return graph_.constant_bits(type(x_), bits);
  }

  Value extremum(Combiner combiner, Value value, Value skipped, DType usual) {
    require_elements();
    const Value found = graph_.fold(combiner, unless_skipped(value, skipped));
    return result(is_float(input_type_) ? if_none_counted(found, nan) : found, usual);
  }

  Value extremum(Combiner combiner) {
    return extremum(combiner, x_, own_identity(combiner), own_type());
  }

  Value absmax() {
    if (!is_float(input_type_) && !is_signed_integer(input_type_)) return extremum(Combiner::Max);
    Value magnitude = graph_.map(Op::Abs, x_);
    // The magnitude of the lowest integer fits only the unsigned type.
    if (is_integer(input_type_))
      magnitude = graph_.cast(magnitude, numerics::unsigned_type(type(x_)));
    return extremum(Combiner::Max, magnitude, like(magnitude, 0),
                    is_float(input_type_) ? own_type() : numerics::unsigned_type(input_type_));
  }

  /// The best value and its index.
  std::pair<Value, Value> best(Combiner combiner) {
    require_elements();
    Value value = unless_skipped(x_, own_identity(combiner));
    if (input_type_ == DType::Bool) value = graph_.cast(value, DType::Int32);
    const Value position = graph_.position();
    const std::array leaf{value, unless_skipped(position, like(position, -1))};
    const auto fields = graph_.fold(combiner, leaf);
    return {fields[0], fields[1]};
  }

  std::vector<Value> with_index(Combiner combiner) {
    auto [value, place] = best(combiner);
    if (mask_ != no_value) {
      const Value none = graph_.map(Op::Less, place, like(place, 0));
      const Value instead = is_float(input_type_) ? like(value, nan) : own_identity(combiner);
      value = graph_.select(none, graph_.cast(instead, type(value)), value);
    }
    return {result(value, own_type()), index(place, options_.index_dtype)};
  }

  // ---- The softmax family. A skipped element is -inf, whose exponential changes no sum. ----

  Value logits() {
    const Value x = real(x_);
    return unless_skipped(x, like(x, -infinity));
  }
  Value peak() { return graph_.fold(Combiner::Max, logits()); }
  Value shifted(Value value) { return graph_.map(Op::Sub, value, peak()); }
  Value exponentials() { return graph_.map(Op::ExpNonPositive, shifted(logits())); }
  Value normalizer() { return graph_.fold(Combiner::Add, exponentials()); }

  Value logsumexp() {
    const Value top = peak();
    const Value usual = graph_.map(Op::Add, top, graph_.map(Op::Log, normalizer()));
    return graph_.select(is_finite(top), usual, top);
  }

  Value softmax() {
    const Value scale = reciprocal(normalizer());
    return graph_.map(Op::Mul, exponentials(), scale);
  }

  Value log_softmax(Value value) {
    const Value log = graph_.map(Op::Log, normalizer());
    return graph_.map(Op::Sub, shifted(value), log);
  }

  Value log_prob() {
    const Value id = graph_.cast(sources_.ids, DType::Int64);
    const Value x = logits();
    const Value is_chosen = graph_.map(Op::Equal, graph_.position(), id);
    const Value chosen =
        graph_.fold(Combiner::Max, graph_.select(is_chosen, x, like(x, -infinity)));
    const Value value = log_softmax(chosen);
    Value in_range = graph_.map(Op::LessEqual, like(id, 0), id);
    in_range = graph_.map(Op::Min, in_range, graph_.map(Op::Less, id, graph_.length()));
    const bool wide = input_type_ == DType::Float64 || !is_float(input_type_);
    return result(graph_.select(in_range, value, like(x, nan)),
                  wide ? DType::Float64 : DType::Float32);
  }

  // ---- Norm layers ----

  Value reciprocal(Value value) { return graph_.map(Op::Div, like(value, 1), value); }

  Value centered() {
    const Value x = real(x_);
    return graph_.map(Op::Sub, x, mean(x));
  }

  Value normalize(Value x, double usual_eps) {
    const Value power = mean(square(x));
    const Value padded = graph_.map(Op::Add, power, like(x, options_.eps.value_or(usual_eps)));
    Value y = graph_.map(Op::Mul, x, reciprocal(graph_.map(Op::Sqrt, padded)));
    if (sources_.weight != no_value) y = graph_.map(Op::Mul, y, real(sources_.weight));
    if (sources_.bias != no_value) y = graph_.map(Op::Add, y, real(sources_.bias));
    return y;
  }

  Graph& graph_;
  const Sources& sources_;
  const ReduceOptions& options_;
  bool empty_;
  DType input_type_;
  Value x_;     ///< In its working type.
  Value mask_;  ///< False where an element is skipped; `no_value` if none can be.
};

}  // namespace

std::vector<Value> expand(Graph& graph, Reduction op, const Sources& sources,
                          const ReduceOptions& options, std::int64_t length) {
  check_options(op, graph, sources, options, length);
  return Recipe(graph, sources, options, length == 0).expand(op);
}

bool keeps_shape(Reduction op) { return op >= Reduction::Softmax; }
bool defaults_to_last_axis(Reduction op) { return op >= Reduction::TopK; }

}  // namespace treefold::plan
