#include "plan/option_checks.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "numerics/types.hpp"

namespace treefold::plan {
namespace {

using enum Reduction;

void check_applicable(Reduction op, const Sources& sources, const ReduceOptions& options) {
  const auto only_if = [](bool taken, bool given, std::string_view name) {
    if (given && !taken) fail(ErrorKind::InvalidArgument, "`{}` does not apply to this op", name);
  };
  const auto exactly_if = [&](bool taken, bool given, std::string_view name) {
    if (taken && !given) fail(ErrorKind::InvalidArgument, "`{}` is required", name);
    only_if(taken, given, name);
  };
  const ReduceOptions usual;
  const bool is_layer = op == RmsNorm || op == LayerNorm;
  const bool has_indices = op == MinWithIndex || op == MaxWithIndex || op == TopK;
  exactly_if(op == Dot, sources.other != no_value, "other");
  exactly_if(op == LogProb, sources.ids != no_value, "ids");
  only_if(is_layer, sources.weight != no_value, "weight");
  only_if(op == LayerNorm, sources.bias != no_value, "bias");
  only_if(is_layer, options.eps.has_value(), "eps");
  only_if(!is_layer && op != TopK, sources.where != no_value, "where");
  only_if(!is_layer && op != TopK && op != Dot, options.skip_nan, "skip_nan");
  only_if(op != TopK, options.dtype.has_value(), "dtype");
  only_if(has_indices, options.index_dtype.has_value(), "index_dtype");
  only_if(op == Var || op == Std || op == VarMean, options.correction != usual.correction,
          "correction");
  only_if(op == Norm, options.ord != usual.ord, "ord");
  only_if(op == TopK, options.k != usual.k, "k");
  only_if(op == TopK, options.largest != usual.largest, "largest");
}

void check_numbers(const ReduceOptions& options) {
  if (options.numerics < 1 || options.numerics > latest_numerics) {
    fail(ErrorKind::InvalidArgument, "numerics version {} is unknown; this build has up to {}",
         options.numerics, latest_numerics);
  }
  if (options.ord != 1 && options.ord != 2 && !(std::isinf(options.ord) && options.ord > 0)) {
    fail(ErrorKind::InvalidArgument, "order {} is not offered; use 1, 2 or inf", options.ord);
  }
  if (!std::isfinite(options.correction)) {
    fail(ErrorKind::InvalidArgument, "`correction` must be finite, not {}", options.correction);
  }
  if (options.eps && !(*options.eps >= 0)) {
    fail(ErrorKind::InvalidArgument, "`eps` must be at least 0, not {}", *options.eps);
  }
}

void check_accumulator(Reduction op, DType input, const ReduceOptions& options) {
  if (!options.accumulate) return;
  const DType wanted = *options.accumulate;
  const bool narrow_input = is_float(input) && input != DType::Float64;
  if (wanted != DType::Float64 && !(wanted == DType::Float32 && narrow_input)) {
    fail(ErrorKind::InvalidType, "cannot accumulate {} in {}; use {}", to_string(input),
         to_string(wanted), narrow_input ? "float32 or float64" : "float64");
  }
  const bool wraps = !is_float(input) && !is_float(options.dtype.value_or(input));
  if (wraps && (op == Sum || op == Prod || op == Dot)) {
    fail(ErrorKind::InvalidType,
         "{} accumulates exactly in 64-bit integers; for floats, ask for dtype=float64",
         to_string(input));
  }
}

void check_index_type(DType type, std::int64_t length, bool may_be_negative) {
  if (!is_integer(type) || (may_be_negative && !is_signed_integer(type))) {
    fail(ErrorKind::InvalidType, "indices cannot be {}; use {} integer type", to_string(type),
         may_be_negative ? "a signed" : "an");
  }
  if (length > 0 && static_cast<std::uint64_t>(length - 1) > numerics::highest_bits(type)) {
    fail(ErrorKind::InvalidType, "indices up to {} do not fit {}; use int64", length - 1,
         to_string(type));
  }
}

void check_tensor_types(const Graph& graph, const Sources& sources) {
  const auto require = [&](Value value, std::string_view name, std::string_view wanted, auto fits) {
    if (value == no_value || fits(graph[value].type)) return;
    fail(ErrorKind::InvalidType, "{} must be {}, not {}; cast it", name, wanted,
         to_string(graph[value].type));
  };
  const DType input = graph[sources.x].type;
  require(sources.where, "`where`", "bool", [](DType type) { return type == DType::Bool; });
  require(sources.other, "the second factor", to_string(input),
          [&](DType type) { return type == input; });
  require(sources.ids, "`ids`", "integers", is_integer);
  require(sources.weight, "`weight`", "floats", is_float);
  require(sources.bias, "`bias`", "floats", is_float);
}

}  // namespace

void check_options(Reduction op, const Graph& graph, const Sources& sources,
                   const ReduceOptions& options, std::int64_t length) {
  check_applicable(op, sources, options);
  check_numbers(options);
  check_tensor_types(graph, sources);
  check_accumulator(op, graph[sources.x].type, options);
  const auto index_type = op == ArgMin || op == ArgMax ? options.dtype : options.index_dtype;
  if (index_type)
    check_index_type(*index_type, length, options.skip_nan || sources.where != no_value);
  if (op == TopK && index_type && index_type != DType::Int32 && index_type != DType::Int64) {
    fail(ErrorKind::InvalidType, "indices cannot be {}; use int32 or int64",
         to_string(*index_type));
  }
}

}  // namespace treefold::plan
