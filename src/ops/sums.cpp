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

Terms prod(Decomposer& op) {
  return {total(op, op.fold_counted(Combiner::Mul, summand(op, op.x())))};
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
