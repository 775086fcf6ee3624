// Top-k: a selection, which no fold can express.
#include <bit>

#include "core/fail.hpp"
#include "graph/topk_task.hpp"
#include "numerics/types.hpp"
#include "ops/backward_pass.hpp"
#include "ops/call.hpp"
#include "ops/checks.hpp"

namespace treefold::ops {
namespace {

void check_selection(Call& call, const TensorView& x, const ReduceOptions& options) {
  bind_inputs(call, x, options);
  if (call.reduced.count() != 1) {
    fail(ErrorKind::InvalidAxis, "needs exactly one axis of shape {}, not {}",
         to_string(call.shape), call.reduced.count());
  }
  const int axis = std::countr_zero(call.reduced.to_ulong());
  const DType index_type = options.index_dtype.value_or(DType::Int64);
  check_index_type(index_type, call.shape[axis], /*may_be_negative=*/false);
  if (index_type != DType::Int32 && index_type != DType::Int64) {
    fail(ErrorKind::InvalidType, "indices cannot be {}; use int32 or int64", to_string(index_type));
  }
  if (options.k < 0 || options.k > call.shape[axis]) {
    fail(ErrorKind::InvalidArgument, "k = {} is out of range for axis {} of shape {}; use 0 to {}",
         options.k, axis, to_string(call.shape), call.shape[axis]);
  }
  Dims shape = call.shape;
  shape[axis] = options.k;
  call.results = {{numerics::is_float8(x.dtype) ? DType::Float32 : x.dtype, shape},
                  {index_type, shape}};
}

graph::Task make_selection(const Call& call, std::span<const TensorView> results,
                           const ReduceOptions& options) {
  return graph::make_topk_task(std::array{call.inputs[0], results[0], results[1]}, call.reduced,
                               options.largest);
}

/// Each value's gradient goes to the element that it came from.
void add_selection_gradient(BackwardPass& pass) {
  const TensorView gradient = pass.wanted("x").value();
  const TensorView incoming = pass.incoming().value();
  const TensorView values = pass.temporary({gradient.dtype, incoming.shape});
  const TensorView indices = pass.temporary({DType::Int64, incoming.shape});
  pass.map({incoming, pass.backward().results[1]}, {values, indices},
           [](const Terms& both) { return both; });
  pass.fill_zeros(gradient);
  pass.copy_by_index(graph::Indexing::Scatter, values, indices, gradient,
                     std::countr_zero(pass.call().reduced.to_ulong()));
}

}  // namespace

std::vector<OpRow> selection_ops() {
  static constexpr GradientRule gradient{
      .steps = add_selection_gradient, .reads_input = false, .reads_results = true};
  return {{.info = {.id = Reduction::TopK,
                    .name = "topk",
                    .parameters = {"k", "axis", "largest"},
                    .required = 1,
                    .keywords = {"index_dtype"},
                    .results = {"values", "indices"},
                    .default_axes = DefaultAxes::Last,
                    .result_shape = ResultShape::Own},
           .gradient = &gradient,
           .kernel = {check_selection, make_selection}}};
}

}  // namespace treefold::ops
