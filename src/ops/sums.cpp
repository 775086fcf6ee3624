// Sums, products and counts.
#include "ops/sums.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "ops/gradient_rule.hpp"
#include "ops/table.hpp"

namespace treefold::ops {
namespace {

using graph::Combiner;

/// Converts to the accumulator of a sum, where integers wrap unless a float result is asked for.
Term summand(const Decomposer& op, Term value) {
  const DType input = op.input_type();
  if (is_float(input) || is_float(op.options().dtype.value_or(input))) return op.real(value);
  if (op.options().accumulate) {
    fail(ErrorKind::InvalidType,
         "{} accumulates exactly in 64-bit integers; for floats, ask for dtype=float64",
         to_string(input));
  }
  return value.as(dtype_info(input).kind == DTypeKind::Unsigned ? DType::UInt64 : DType::Int64);
}

Term total(const Decomposer& op, Term value) {
  return op.result(value, is_float(op.input_type()) ? op.own_type() : value.type());
}

Terms sum(Decomposer& op) { return {total(op, op.sum(summand(op, op.x())))}; }

Gradients sum_gradient(const Differentiator& op) { return {{"x", op.incoming()}}; }

/// The tree of products, as if exponents had no bounds until the end.
Term float_product(const Decomposer& op, Term x) {
  const double step = op.range().step;
  const Term plain = op.fold_counted(Combiner::Mul, x);
  const Terms state = fold(Combiner::ScaledMul, {op.unless_skipped(x, x.like(1)), x.like(0)});

  // The product is state[0] * step^(2 * scalings). It is multiplied out one `step` at a time, since
  // step^2 itself overflows. Beyond two scalings, the result is 0 or infinite anyway.
  const Term scalings = state[1];
  const Term first =
      select(0 < scalings, x.like(step), select(scalings < 0, x.like(1 / step), x.like(1)));
  const Term second = select(1 < abs(scalings), first, x.like(1));
  const Term nearly = state[0] * first * second * second;
  const Term product = nearly * first;

  // A subnormal result was rounded twice: in the fold, and by the last multiplication. The plain
  // product rounds once, and so is better, unless it overflowed or underflowed on the way. That
  // shows as 0, or as a difference of more than one unit in the last place.
  const Term is_subnormal =
      (abs(product) <= x.like(op.range().least_normal)) & (0 < abs(nearly * (first * 2)));
  const Term unit = x.with(x.graph().constant_bits(x.type(), 1));
  const Term plain_stands = (abs(plain - product) <= unit) & (0 < abs(plain));
  return select_rarely(is_subnormal, select(plain_stands, plain, product), product);
}

Terms prod(Decomposer& op) {
  const Term x = summand(op, op.x());
  return is_float(x.type()) ? Terms{total(op, float_product(op, x))} : plain_prod(op);
}

/// A finite number other than 0, as `value * step^steps` with a value whose exponent is moderate.
struct Stepped {
  Term value;
  Term steps;
};

Stepped stepped(Term x, double step) {
  const Term is_large = std::sqrt(step) < abs(x);
  const Term is_small = abs(x) < 1 / std::sqrt(step);
  const auto choose = [&](double large, double small, double usual) {
    return select(is_large, x.like(large), select(is_small, x.like(small), x.like(usual)));
  };
  return {x * choose(1 / step, step, 1), choose(1, -1, 0)};
}

/// The product of the other elements is that of all, divided by this one. Zeros and infinities
/// cannot be divided out, so they are counted apart and leave only their signs in the product. The
/// quotient can fit although the product does not, so exponents stay unbounded until the end.
Gradients prod_gradient(const Differentiator& op) {
  const double step = op.range().step;
  const Term x = op.real(op.x());
  const Term one = x.like(1);
  const Term is_zero = equal(x, 0);
  const Term is_infinite = equal(abs(x), infinity);
  const Term factor = select(is_zero | is_infinite, select(x < 0, x.like(-1), one), x);
  const Terms state = fold(Combiner::ScaledMul, {op.unless_skipped(factor, one), x.like(0)});

  const Stepped all = stepped(state[0], step);
  const Stepped own = stepped(factor, step);
  const Term steps = state[1] * 2 + all.steps - own.steps;
  const Term scale = select(0 < steps, x.like(step), x.like(1 / step));
  Term others = all.value / own.value;
  // Four steps take any such quotient out of range.
  for (int taken = 0; taken < 4; ++taken) {
    others = select(taken < abs(steps), others * scale, others);
  }

  const auto is_among_others = [&](Term is_so) {
    const Term own_count = is_so.as(DType::Int64);
    return own_count < op.sum(own_count);
  };
  const Term has_zero = is_among_others(is_zero);
  const Term has_infinity = is_among_others(is_infinite);
  const Term special =
      select(has_zero, x.like(0), one) * select(has_infinity, x.like(infinity), one);
  return {{"x", op.incoming() *
                    select(has_zero | has_infinity, all.value / own.value * special, others)}};
}

Terms dot(Decomposer& op) {
  const Term left = summand(op, op.x());
  return {total(op, op.sum(left * summand(op, *op.tensor("other"))))};
}

Gradients dot_gradient(const Differentiator& op) {
  return {{"x", op.incoming() * op.real(*op.tensor("other"))},
          {"other", op.incoming() * op.real(op.x())}};
}

Term nonzero(const Decomposer& op) { return op.x().as(DType::Bool); }

Terms any(Decomposer& op) {
  return {op.result(op.fold_counted(Combiner::Max, nonzero(op)), DType::Bool)};
}

Terms all(Decomposer& op) {
  return {op.result(op.fold_counted(Combiner::Min, nonzero(op)), DType::Bool)};
}

Terms count_nonzero(Decomposer& op) {
  return {op.result(op.sum(nonzero(op).as(DType::Int64)), DType::Int64)};
}

}  // namespace

Terms plain_prod(Decomposer& op) {
  return {total(op, op.fold_counted(Combiner::Mul, summand(op, op.x())))};
}

std::vector<OpRow> sum_ops() {
  using enum Reduction;
  static constexpr GradientRule of_sum{.formula = sum_gradient, .reads_input = false};
  static constexpr GradientRule of_prod{prod_gradient};
  static constexpr GradientRule of_dot{dot_gradient};
  return {
      {{.id = Sum, .name = "sum", .keywords = {"dtype", "skip_nan", "where", "exact"}},
       sum,
       &of_sum},
      {{Prod, "prod"}, prod, &of_prod},
      {{.id = Dot,
        .name = "dot",
        .parameters = {"other", "axis"},
        .required = 1,
        .keywords = {"dtype", "where", "exact"},
        .default_axes = DefaultAxes::Last},
       dot,
       &of_dot},
      {{Any, "any"}, any, &zero_gradient},
      {{All, "all"}, all, &zero_gradient},
      {{CountNonzero, "count_nonzero"}, count_nonzero, &zero_gradient},
  };
}

}  // namespace treefold::ops
