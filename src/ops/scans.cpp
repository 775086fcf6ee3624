// Scans. Each takes the formula of its reduction, and a `ScanTask` applies that to every prefix.
#include "core/fail.hpp"
#include "graph/scan_task.hpp"
#include "ops/call.hpp"
#include "ops/scan_gradients.hpp"
#include "ops/sums.hpp"

namespace treefold::ops {
namespace {

Terms reduce_prefix(Reduction scan, Decomposer& op) {
  switch (scan) {
    case Reduction::CumSum: return row_of(Reduction::Sum).decompose(op);
    case Reduction::CumMax: return row_of(Reduction::Max).decompose(op);
    case Reduction::CumMin: return row_of(Reduction::Min).decompose(op);
    // The range rule is too slow as a graph at every element, so the scans' kernels have it.
    default: return plain_prod(op);
  }
}

graph::Graph scan_graph(const Call& call, const ReduceOptions& options) {
  graph::Graph graph;
  Sources sources{graph.input(call.inputs[0].dtype)};
  if (options.where) sources.options["where"] = graph.input(DType::Bool);
  Decomposer op(graph, sources, options, /*length=*/1);  // No prefix is empty.
  graph.output(reduce_prefix(call.op, op)[0].value(), graph::Scope::Element);
  return graph;
}

void check_scan(Call& call, const TensorView& x, const ReduceOptions& options) {
  bind_inputs(call, x, options);
  if (call.reduced.count() > 1) {
    fail(ErrorKind::InvalidAxis,
         "runs along one axis of shape {}, not {}; name one, or flatten the input first",
         to_string(call.shape), call.reduced.count());
  }
  const graph::Graph graph = scan_graph(call, options);
  call.results = {{graph.operand_type(graph.operand_count() - 1), call.shape}};
}

graph::Task make_scan(const Call& call, std::span<const TensorView> results,
                      const ReduceOptions& options) {
  std::vector<TensorView> operands = call.inputs;
  operands.push_back(results[0]);
  return graph::make_scan_task(scan_graph(call, options), call.shape, call.reduced, operands,
                               options.reverse);
}

}  // namespace

std::vector<OpRow> scan_ops() {
  using enum Reduction;
  const auto scan = [](Reduction id, std::string_view name, const GradientRule& gradient) {
    return OpRow{.info = {.id = id,
                          .name = name,
                          .parameters = {"axis", "reverse"},
                          .default_axes = DefaultAxes::Last,
                          .result_shape = ResultShape::OfInput},
                 .gradient = &gradient,
                 .kernel = {check_scan, make_scan}};
  };
  return {scan(CumSum, "cumsum", cumsum_gradient), scan(CumProd, "cumprod", cumprod_gradient),
          scan(CumMax, "cummax", running_extremum_gradient),
          scan(CumMin, "cummin", running_extremum_gradient)};
}

}  // namespace treefold::ops
