// Sums, products and counts.
#include "core/fail.hpp"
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
  return {total(op, is_float(x.type()) ? float_product(op, x) : op.fold_counted(Combiner::Mul, x))};
}

Terms dot(Decomposer& op) {
  const Term left = summand(op, op.x());
  return {total(op, op.sum(left * summand(op, *op.tensor("other"))))};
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

std::vector<OpRow> sum_ops() {
  using enum Reduction;
  return {
      {{Sum, "sum"}, sum},
      {{Prod, "prod"}, prod},
      {{.id = Dot,
        .name = "dot",
        .parameters = {"other", "axis"},
        .required = 1,
        .keywords = {"dtype", "where"},
        .default_axes = DefaultAxes::Last},
       dot},
      {{Any, "any"}, any},
      {{All, "all"}, all},
      {{CountNonzero, "count_nonzero"}, count_nonzero},
  };
}

}  // namespace treefold::ops
