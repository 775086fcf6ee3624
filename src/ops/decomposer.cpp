#include "ops/decomposer.hpp"

#include "core/fail.hpp"
#include "numerics/types.hpp"
#include "ops/checks.hpp"

namespace treefold::ops {

using graph::Combiner;

DType float_accumulator(DType input, const ReduceOptions& options) {
  // A result type widens the accumulator if it holds whole numbers that float32 does not.
  const DType result = options.dtype.value_or(DType::Float32);
  const bool is_wide_result =
      result == DType::Float64 || (is_integer(result) && size_of(result) >= 4);
  const bool wide = input == DType::Float64 || !is_float(input) || is_wide_result ||
                    options.accumulate == DType::Float64;
  return wide ? DType::Float64 : DType::Float32;
}

Decomposer::Decomposer(graph::Graph& graph, const Sources& sources, const ReduceOptions& options,
                       std::int64_t length)
    : sources_(sources),
      options_(options),
      length_(length),
      input_type_(graph[sources.x].type),
      x_(graph, graph.widen(sources.x)),
      mask_(tensor("where")) {
  if (options.skip_nan && is_float(input_type_)) {
    const Term is_number = equal(x_, x_);
    mask_ = mask_ ? *mask_ & is_number : is_number;
  }
}

std::optional<Term> Decomposer::tensor(std::string_view option) const {
  const auto found = sources_.options.find(option);
  if (found == sources_.options.end()) return std::nullopt;
  return x_.with(found->second);
}

Term Decomposer::real_option(std::string_view name, double value) const {
  const DType type = float_accumulator(input_type_, options_);
  if (numerics::overflows(type, value)) {
    fail(ErrorKind::InvalidArgument,
         "`{}` is {}, which does not fit {}; ask for accumulate=float64", name, value,
         to_string(type));
  }
  return x_.with(x_.graph().constant(type, value));
}

bool can_leave_range(DType input, DType accumulator) {
  const auto exponent_bits = [](DType type) {
    return 8 * size_of(type) - 1 - dtype_info(type).fraction_bits;
  };
  return is_float(input) && exponent_bits(input) >= exponent_bits(accumulator);
}

DType Decomposer::own_type() const {
  return numerics::is_float8(input_type_) ? DType::Float32 : input_type_;
}

Term Decomposer::real_result(Term value) const {
  return result(value, is_float(input_type_) ? own_type() : DType::Float64);
}

Term Decomposer::index_result(Term index, std::optional<DType> wanted) const {
  const DType type = wanted.value_or(DType::Int64);
  check_index_type(type, length_, /*may_be_negative=*/options_.skip_nan || mask_);
  return index.as(type);
}

Term Decomposer::unless_skipped(Term value, Term instead) const {
  return mask_ ? select(*mask_, value, instead) : value;
}

Term Decomposer::if_none_counted(Term value, double instead) const {
  if (is_empty()) return value.like(instead);
  return mask_ ? select(fold(Combiner::Max, *mask_), value, value.like(instead)) : value;
}

Term Decomposer::fold_counted(Combiner combiner, Term value) const {
  const std::uint64_t identity = numerics::identity(combiner, value.type())[0];
  return fold(
      combiner,
      unless_skipped(value, value.with(value.graph().constant_bits(value.type(), identity))));
}

Term Decomposer::count(DType type) const {
  return (mask_ ? fold(Combiner::Add, mask_->as(DType::Int64)) : length()).as(type);
}

Term Decomposer::sum(Term value) const {
  const Term tree = fold_counted(Combiner::Add, value);
  return is_float(value.type()) ? if_none_counted(tree, 0) : tree;
}

Term Decomposer::mean(Term value) const {
  const Term tree = fold_counted(Combiner::Add, value);
  return tree / count(value.type());
}

}  // namespace treefold::ops
