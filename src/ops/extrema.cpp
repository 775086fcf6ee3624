// Least and greatest elements, and their indices.
#include "core/fail.hpp"
#include "numerics/types.hpp"
#include "ops/gradient_rule.hpp"
#include "ops/table.hpp"

namespace treefold::ops {
namespace {

using graph::Combiner;

void require_elements(const Decomposer& op) {
  if (!op.is_empty()) return;
  fail(ErrorKind::InvalidArgument,
       "the reduced axes hold no elements, and an extremum of nothing is undefined");
}

/// The combiner's identity in the input's own type. An int8 is compared as an int32, but the
/// minimum of a wholly skipped row must be 127, not 2^31 - 1.
Term own_identity(const Decomposer& op, Combiner combiner) {
  const Term x = op.x();
  const DType own = is_float(op.input_type()) ? x.type() : op.input_type();
  const std::uint64_t bits = numerics::working_bits(own, numerics::identity(combiner, own)[0]);
  return x.with(x.graph().constant_bits(x.type(), bits));
}

Term extremum(const Decomposer& op, Combiner combiner, Term value, Term skipped, DType usual) {
  require_elements(op);
  const Term found = fold(combiner, op.unless_skipped(value, skipped));
  return op.result(is_float(op.input_type()) ? op.if_none_counted(found, nan) : found, usual);
}

Term extremum(const Decomposer& op, Combiner combiner) {
  return extremum(op, combiner, op.x(), own_identity(op, combiner), op.own_type());
}

Terms least(Decomposer& op) { return {extremum(op, Combiner::Min)}; }
Terms greatest(Decomposer& op) { return {extremum(op, Combiner::Max)}; }
Terms minmax(Decomposer& op) { return {least(op)[0], greatest(op)[0]}; }

Terms absmax(Decomposer& op) {
  const DType input = op.input_type();
  if (!is_float(input) && !is_signed_integer(input)) return greatest(op);
  Term magnitude = abs(op.x());
  // The magnitude of the lowest integer fits only the unsigned type.
  if (is_integer(input)) magnitude = magnitude.as(numerics::unsigned_type(magnitude.type()));
  return {extremum(op, Combiner::Max, magnitude, magnitude.like(0),
                   is_float(input) ? op.own_type() : numerics::unsigned_type(input))};
}

Term tied_share(const Differentiator& op, Combiner combiner, Term value, int result = 0) {
  return share_among_ties(op, op.incoming(result), value, op.fold_counted(combiner, value));
}

template <Combiner combiner>
Gradients extremum_gradient(const Differentiator& op) {
  return {{"x", tied_share(op, combiner, op.x())}};
}

Gradients minmax_gradient(const Differentiator& op) {
  const Term of_least = tied_share(op, Combiner::Min, op.x(), 0);
  return {{"x", of_least + tied_share(op, Combiner::Max, op.x(), 1)}};
}

Gradients absmax_gradient(const Differentiator& op) {
  return {{"x", times_sign(tied_share(op, Combiner::Max, abs(op.x())), op.real(op.x()))}};
}

/// The best value, and its index.
Terms best(const Decomposer& op, Combiner combiner) {
  require_elements(op);
  Term value = op.unless_skipped(op.x(), own_identity(op, combiner));
  if (op.input_type() == DType::Bool) value = value.as(DType::Int32);
  const Term position = op.position();
  return fold(combiner, {value, op.unless_skipped(position, position.like(-1))});
}

template <Combiner combiner>
Terms index_alone(Decomposer& op) {
  return {op.index_result(best(op, combiner)[1], op.options().dtype)};
}

template <Combiner combiner>
Terms with_index(Decomposer& op) {
  const Terms found = best(op, combiner);
  Term value = found[0];
  if (op.mask()) {
    const Term instead = is_float(op.input_type()) ? value.like(nan) : own_identity(op, combiner);
    value = select(found[1] < 0, instead.as(value.type()), value);
  }
  return {op.result(value, op.own_type()), op.index_result(found[1], op.options().index_dtype)};
}

/// All of the gradient goes to the element whose index was returned.
template <Combiner combiner>
Gradients with_index_gradient(const Differentiator& op) {
  const Term is_chosen = equal(op.position(), best(op, combiner)[1]);
  return {{"x", select(is_chosen, op.incoming(), op.incoming().like(0))}};
}

}  // namespace

std::vector<OpRow> extremum_ops() {
  using enum Reduction;
  static constexpr GradientRule of_min{extremum_gradient<Combiner::Min>};
  static constexpr GradientRule of_max{extremum_gradient<Combiner::Max>};
  static constexpr GradientRule of_minmax{minmax_gradient};
  static constexpr GradientRule of_absmax{absmax_gradient};
  static constexpr GradientRule of_indexed_min{with_index_gradient<Combiner::ArgMin>};
  static constexpr GradientRule of_indexed_max{with_index_gradient<Combiner::ArgMax>};
  const auto indexed = [](Reduction id, std::string_view name) {
    return OpInfo{.id = id,
                  .name = name,
                  .keywords = {"dtype", "index_dtype", "skip_nan", "where"},
                  .results = {"values", "indices"}};
  };
  return {
      {{Min, "min"}, least, &of_min},
      {{Max, "max"}, greatest, &of_max},
      {{.id = MinMax, .name = "minmax", .results = {"min", "max"}}, minmax, &of_minmax},
      {{AbsMax, "absmax"}, absmax, &of_absmax},
      {{ArgMin, "argmin"}, index_alone<Combiner::ArgMin>, &zero_gradient},
      {{ArgMax, "argmax"}, index_alone<Combiner::ArgMax>, &zero_gradient},
      {indexed(MinWithIndex, "min_with_index"), with_index<Combiner::ArgMin>, &of_indexed_min},
      {indexed(MaxWithIndex, "max_with_index"), with_index<Combiner::ArgMax>, &of_indexed_max},
  };
}

}  // namespace treefold::ops
