#include "plan/call.hpp"

#include <bit>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "numerics/types.hpp"
#include "plan/option_checks.hpp"
#include "plan/recipes.hpp"
#include "treefold/plan.hpp"

namespace treefold::plan {
namespace {

AxisSet chosen_axes(Reduction op, const Axes& axes, const Dims& shape) {
  if (axes.list()) return resolve_axes(*axes.list(), shape);
  return defaults_to_last_axis(op) && !shape.empty() ? resolve_axes({-1}, shape)
                                                     : every_axis(shape.size());
}

/// Adds the call's tensors to its inputs and its graph.
Sources take_inputs(Call& call, const TensorView& x, const ReduceOptions& options) {
  const auto take = [&](std::string_view name, std::optional<TensorView> view, Scope scope) {
    if (!view) return no_value;
    byte_range(*view);
    try {
      if (scope == Scope::Row) {
        const Dims rows = reduced_shape(call.shape, call.reduced, false);
        const bool has_kept_axes = view->shape == reduced_shape(call.shape, call.reduced, true);
        if (!has_kept_axes)
          view = with_reduced_axes(view->broadcast_to(rows), call.shape.size(), call.reduced);
      }
      view->broadcast_to(call.shape);
    } catch (const Error& error) {
      fail(error.kind(), "`{}` does not fit the input: {}", name, error.what());
    }
    call.inputs.push_back(*view);
    return call.graph.input(view->dtype, scope);
  };
  return {.x = take("x", x, Scope::Element),
          .where = take("where", options.where, Scope::Element),
          .other = take("other", options.other, Scope::Element),
          .ids = take("ids", options.ids, Scope::Row),
          .weight = take("weight", options.weight, Scope::Element),
          .bias = take("bias", options.bias, Scope::Element)};
}

int only_axis(AxisSet axes) { return std::countr_zero(axes.to_ulong()); }

void check_topk(Call& call, const Sources& sources, const ReduceOptions& options) {
  if (call.reduced.count() != 1) {
    fail(ErrorKind::InvalidAxis, "needs exactly one axis of shape {}, not {}",
         to_string(call.shape), call.reduced.count());
  }
  const int axis = only_axis(call.reduced);
  check_options(call.op, call.graph, sources, options, call.shape[axis]);
  if (options.k < 0 || options.k > call.shape[axis]) {
    fail(ErrorKind::InvalidArgument, "k = {} is out of range for axis {} of shape {}; use 0 to {}",
         options.k, axis, to_string(call.shape), call.shape[axis]);
  }
  Dims shape = call.shape;
  shape[axis] = options.k;
  const DType type = call.inputs[0].dtype;
  call.results = {{numerics::is_float8(type) ? DType::Float32 : type, shape},
                  {options.index_dtype.value_or(DType::Int64), shape}};
  call.graph = {};
}

void check_folds(Call& call, const Sources& sources, const ReduceOptions& options) {
  const bool same_shape = keeps_shape(call.op);
  const Dims shape =
      same_shape ? call.shape : reduced_shape(call.shape, call.reduced, options.keepdims);
  const std::int64_t length =
      element_count(shape) == 0 ? 1 : reduced_length(call.shape, call.reduced);
  for (const Value value : expand(call.graph, call.op, sources, options, length)) {
    call.graph.output(value, same_shape ? Scope::Element : Scope::Row);
    call.results.push_back({call.graph[value].type, shape});
  }
}

/// Tensors with gaps may interleave, as the columns of one matrix do.
bool surely_overlap(const TensorView& a, const TensorView& b) {
  return a.data != nullptr && may_overlap(a, b) &&
         (a.data == b.data || (has_no_gaps(a) && has_no_gaps(b)));
}

void check_out(const Call& call, std::span<const TensorView> out) {
  if (out.size() != call.results.size()) {
    fail(ErrorKind::InvalidArgument, "`out` has {} tensors, but there are {} results", out.size(),
         call.results.size());
  }
  for (std::size_t i = 0; i < out.size(); ++i) {
    const TensorSpec& wanted = call.results[i];
    if (out[i].spec() != wanted) {
      fail(out[i].dtype != wanted.dtype ? ErrorKind::InvalidType : ErrorKind::InvalidArgument,
           "`out` is {} {}, but the result is {} {}", to_string(out[i].dtype),
           to_string(out[i].shape), to_string(wanted.dtype), to_string(wanted.shape));
    }
    if (out[i].byte_swapped) fail(ErrorKind::InvalidType, "`out` must have the native byte order");
    if (may_overlap_itself(out[i])) {
      fail(ErrorKind::InvalidArgument, "`out` has elements that share memory (byte strides {})",
           to_string(out[i].byte_strides));
    }
  }
  if (out.size() == 2 && surely_overlap(out[0], out[1])) {
    fail(ErrorKind::InvalidArgument, "the two tensors of `out` share memory; give each its own");
  }
}

}  // namespace

Call check_call(Reduction op, const TensorView& x, const ReduceOptions& options) try {
  if (options.threads < 0) {
    fail(ErrorKind::InvalidArgument, "`threads` must be at least 0, not {}", options.threads);
  }
  Call call{.op = op};
  call.shape = options.other ? broadcast_shapes(x.shape, options.other->shape) : x.shape;
  element_count(call.shape);
  call.reduced = chosen_axes(op, options.axes, call.shape);
  const Sources sources = take_inputs(call, x, options);
  (op == Reduction::TopK ? check_topk : check_folds)(call, sources, options);
  for (const TensorSpec& result : call.results) result.bytes();
  if (!options.out.empty()) check_out(call, options.out);
  return call;
} catch (const Error& error) {
  fail(error.kind(), "{}: {}", to_string(op), error.what());
}

std::variant<Task, TopKTask> make_task(const Call& call, const ReduceOptions& options) {
  std::vector<TensorView> operands = call.inputs;
  for (std::size_t i = 0; i < call.results.size(); ++i) {
    const auto& [type, shape] = call.results[i];
    const TensorView out =
        options.out.empty() ? TensorView::contiguous(nullptr, type, shape) : options.out[i];
    const bool has_every_axis = shape.size() == call.shape.size();
    operands.push_back(has_every_axis ? out
                                      : with_reduced_axes(out, call.shape.size(), call.reduced));
  }
  if (call.op != Reduction::TopK) return make_task(call.graph, call.shape, call.reduced, operands);
  return TopKTask{.type = operands[0].dtype,
                  .value_type = operands[1].dtype,
                  .index_type = operands[2].dtype,
                  .k = options.k,
                  .largest = options.largest,
                  .layout = make_topk_layout(operands, only_axis(call.reduced))};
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

}  // namespace treefold::plan

namespace treefold {

std::vector<TensorSpec> infer_results(Reduction op, const TensorView& x,
                                      const ReduceOptions& options) {
  return plan::check_call(op, x, options).results;
}

}  // namespace treefold
