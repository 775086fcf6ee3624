#include "ops/call.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "ops/checks.hpp"
#include "ops/exact.hpp"
#include "treefold/plan.hpp"

namespace treefold::ops {
namespace {

using graph::Scope;

/// Lines `shape` up with the axes `along` of `domain`, from the last backwards, and gives every
/// other axis a length of 1. Nothing if the result would not broadcast to the domain.
std::optional<Dims> laid_along(const Dims& shape, AxisSet along, const Dims& domain) {
  Dims laid = Dims::filled(domain.size(), 1);
  int left = shape.size();
  for (int axis = domain.size() - 1; axis >= 0 && left > 0; --axis) {
    if (!along[axis]) continue;
    laid[axis] = shape[--left];
    if (laid[axis] != 1 && laid[axis] != domain[axis]) return std::nullopt;
  }
  return left == 0 ? std::optional(laid) : std::nullopt;
}

/// Broadcasting lays a weight along the last axes, but whoever gives it the shape of the reduced
/// axes most likely means those. Where the two readings differ, the caller must choose.
void refuse_ambiguous_weight(const Call& call, std::string_view name, const Dims& shape) {
  const auto on_reduced = laid_along(shape, call.reduced, call.shape);
  const auto on_last = laid_along(shape, every_axis(call.shape.size()), call.shape);
  if (!on_reduced || on_reduced == on_last) return;
  if (!on_last) {
    fail(ErrorKind::InvalidArgument,
         "`{}` does not fit the input: shape {} does not broadcast to {}; for the reduced axes, "
         "give it the shape {}",
         name, to_string(shape), to_string(call.shape), to_string(*on_reduced));
  }
  fail(ErrorKind::InvalidArgument,
       "`{}` of shape {} is ambiguous for an input of shape {}; give it the shape {} to run along "
       "the reduced axes, or {} to run along the last",
       name, to_string(shape), to_string(call.shape), to_string(*on_reduced), to_string(*on_last));
}

void bind_input(Call& call, std::string_view name, TensorView view, bool per_result) {
  byte_range(view);
  try {
    if (per_result && view.shape != reduced_shape(call.shape, call.reduced, true)) {
      const Dims rows = reduced_shape(call.shape, call.reduced, false);
      view = with_reduced_axes(view.broadcast_to(rows), call.shape.size(), call.reduced);
    }
    view.broadcast_to(call.shape);
  } catch (const Error& error) {
    fail(error.kind(), "`{}` does not fit the input: {}", name, error.what());
  }
  call.inputs.push_back(view);
}

void check_decomposed(Call& call, const TensorView& x, const ReduceOptions& options) {
  bind_inputs(call, x, options);
  const Sources sources = add_sources(call.graph, x.dtype, options);
  const bool same_shape = keeps_shape(call.op);
  const Dims shape =
      same_shape ? call.shape : reduced_shape(call.shape, call.reduced, options.keepdims);
  const std::int64_t length =
      element_count(shape) == 0 ? 1 : reduced_length(call.shape, call.reduced);
  for (const graph::Value value : decompose(call.graph, call.op, sources, options, length)) {
    call.graph.output(value, same_shape ? Scope::Element : Scope::Row);
    call.results.push_back({call.graph[value].type, shape});
  }
}

}  // namespace

AxisSet reduced_axes(Reduction op, const Axes& axes, const Dims& shape) {
  if (axes.list()) return resolve_axes(*axes.list(), shape);
  const bool takes_last = op_info(op).default_axes == DefaultAxes::Last && !shape.empty();
  return takes_last ? resolve_axes({-1}, shape) : every_axis(shape.size());
}

void bind_inputs(Call& call, const TensorView& x, const ReduceOptions& options) {
  check_tensor_types(x.dtype, options);
  call.shape = options.other ? broadcast_shapes(x.shape, options.other->shape) : x.shape;
  element_count(call.shape);
  call.reduced = reduced_axes(call.op, options.axes, call.shape);
  bind_input(call, "x", x, false);
  for_each_tensor_option(options, [&](const OptionInfo& option, const TensorView& view) {
    const bool is_weight = option.elements == OptionElements::Floats;
    if (is_weight) refuse_ambiguous_weight(call, option.name, view.shape);
    bind_input(call, option.name, view, option.per_result);
  });
}

Sources add_sources(graph::Graph& graph, DType input, const ReduceOptions& options) {
  Sources sources{graph.input(input)};
  for_each_tensor_option(options, [&](const OptionInfo& option, const TensorView& view) {
    sources.options[option.name] =
        graph.input(view.dtype, option.per_result ? Scope::Row : Scope::Element);
  });
  return sources;
}

std::vector<graph::Value> decompose(graph::Graph& graph, Reduction op, const Sources& sources,
                                    const ReduceOptions& options, std::int64_t length) {
  Decomposer decomposer(graph, sources, options, length);
  std::vector<graph::Value> results;
  for (const Term result : row_of(op).decompose(decomposer)) results.push_back(result.value());
  return results;
}

Call check_call(Reduction op, const TensorView& x, const ReduceOptions& options) try {
  const OpRow& row = row_of(op);
  check_options(row.info, x.dtype, options);
  Call call{.op = op};
  (is_decomposed(op) ? check_decomposed : row.kernel.check)(call, x, options);
  for (const TensorSpec& result : call.results) result.bytes();
  if (!options.out.empty()) check_out(call.results, options.out);
  return call;
} catch (const Error& error) {
  fail(error.kind(), "{}: {}", to_string(op), error.what());
}

graph::Task make_task(const Call& call, const ReduceOptions& options) {
  std::vector<TensorView> results = options.out;
  for (std::size_t i = results.size(); i < call.results.size(); ++i) {
    results.push_back(
        TensorView::contiguous(nullptr, call.results[i].dtype, call.results[i].shape));
  }
  if (!is_decomposed(call.op)) return row_of(call.op).kernel.make_task(call, results, options);

  std::vector<TensorView> operands = call.inputs;
  for (const TensorView& out : results) {
    const bool has_every_axis = out.rank() == call.shape.size();
    operands.push_back(has_every_axis ? out
                                      : with_reduced_axes(out, call.shape.size(), call.reduced));
  }
  if (options.exact) {
    // The tree is exact for a sum of integers, and faster.
    const graph::ExactSumSpec spec = exact_spec(call, options);
    if (!spec.wraps()) return make_exact_sum_task(spec, call.shape, call.reduced, operands);
  }
  return graph::make_fold_task(call.graph, call.shape, call.reduced, operands);
}

TensorView with_reduced_axes(const TensorView& rows, int rank, AxisSet reduced) {
  TensorView view = rows;
  view.shape = Dims::filled(rank, 1);
  view.byte_strides = Dims::filled(rank, 0);
  for (int axis = 0, kept = 0; axis < rank; ++axis) {
    if (reduced[axis]) continue;
    view.shape[axis] = rows.shape[kept];
    view.byte_strides[axis] = rows.byte_strides[kept++];
  }
  return view;
}

}  // namespace treefold::ops

namespace treefold {

std::vector<TensorSpec> infer_results(Reduction op, const TensorView& x,
                                      const ReduceOptions& options) {
  return ops::check_call(op, x, options).results;
}

}  // namespace treefold
