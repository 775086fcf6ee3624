#include "treefold/subtrees.hpp"

#include "core/fail.hpp"
#include "graph/split.hpp"
#include "ops/call.hpp"
#include "runtime/partial/header.hpp"
#include "runtime/prepared_task.hpp"
#include "runtime/transfer.hpp"

namespace treefold {
namespace {

bool has_node(const graph::Graph& graph, graph::Op op) {
  for (graph::Value value = 0; value < graph.size(); ++value) {
    if (graph[value].op == op) return true;
  }
  return false;
}

/// The graph with one more input: the position from which each row counts.
graph::Graph with_first_positions(const graph::Graph& source) {
  graph::Graph graph;
  std::vector<graph::Value> copies = graph.copy_inputs(source);
  const graph::Value first = graph.input(DType::Int64, graph::Scope::Row);
  for (graph::Value value = 0; value < source.size(); ++value) {
    if (source[value].op != graph::Op::Position) continue;
    copies[value] = graph.map(graph::Op::Add, graph.position(), first);
  }
  for (const graph::Graph::Output& output : source.outputs()) {
    graph.output(graph.import(source, output.value, copies));
  }
  return graph;
}

}  // namespace

struct SubtreeReducer::Impl {
  graph::Graph graph;
  std::int64_t length;  ///< -1 if it is not known.
  runtime::ExecutionOptions execution;

  void check_round(int round) const {
    if (round >= 1 && round <= graph.rounds()) return;
    fail(ErrorKind::InvalidArgument, "round {} is out of range; use 1 to {}", round,
         graph.rounds());
  }

  /// The shape of `inputs` together, which must be those that `part` reads.
  static Dims domain_of(const graph::Graph& part, std::span<const TensorView> inputs) {
    if (inputs.size() != part.inputs().size()) {
      fail(ErrorKind::InvalidArgument, "expected {} tensors, but got {}", part.inputs().size(),
           inputs.size());
    }
    Dims shape;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (inputs[i].dtype != part.operand_type(i)) {
        fail(ErrorKind::InvalidType, "tensor {} must be {}, not {}", i,
             to_string(part.operand_type(i)), to_string(inputs[i].dtype));
      }
      shape = broadcast_shapes(shape, inputs[i].shape);
    }
    return shape;
  }

  /// Runs a part of the graph. If that has folds, they run along the last axis.
  std::vector<Tensor> run(const graph::Graph& part, std::span<const TensorView> inputs) const {
    if (has_node(part, graph::Op::Length)) {
      fail(ErrorKind::InvalidArgument, "this part of the op needs the length of a whole row");
    }
    const Dims shape = domain_of(part, inputs);
    const AxisSet reduced = part.rounds() > 0 ? resolve_axes({-1}, shape) : AxisSet();
    const Dims rows = reduced_shape(shape, reduced, /*keepdims=*/true);

    std::vector<Tensor> tensors;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      const bool is_per_row = part.operand_scope(i) == graph::Scope::Row;
      tensors.push_back(runtime::bring_to(inputs[i].broadcast_to(is_per_row ? rows : shape),
                                          execution.device, execution.stream));
    }
    std::vector<Tensor> results;
    for (const graph::Graph::Output& output : part.outputs()) {
      results.push_back(
          Tensor::empty({part[output.value].type, rows}, execution.device, execution.stream));
    }
    std::vector<TensorView> operands(tensors.begin(), tensors.end());
    operands.insert(operands.end(), results.begin(), results.end());
    runtime::run_graph(part, shape, reduced, operands, execution);

    const Device home = inputs[0].device;
    for (Tensor& result : results) {
      if (result.device() != home) result = copy_to(result, home, execution.stream);
    }
    return results;
  }
};

bool SubtreeReducer::takes(Reduction op) { return ops::is_decomposed(op); }

SubtreeReducer::SubtreeReducer(Reduction op, const TensorView& x, const ReduceOptions& options,
                               std::optional<std::int64_t> length) {
  if (!takes(op) || options.exact || !options.out.empty()) {
    fail(ErrorKind::InvalidArgument,
         "{}: only an op that is made of folds has subtrees, and without `exact` or `out`",
         to_string(op));
  }
  if (length && *length < 1) {
    fail(ErrorKind::InvalidArgument, "{}: a row of {} elements has no subtrees", to_string(op),
         *length);
  }
  ReduceOptions of_row = options;
  of_row.axes = 0;
  for_each_tensor_option(of_row, [](const OptionInfo& /*option*/, TensorView& view) {
    view = runtime::shape_only(view.dtype, {}, view.device);
  });
  const TensorView row = runtime::shape_only(x.dtype, {length.value_or(1)}, x.device);
  impl_ = std::make_shared<const Impl>(Impl{ops::check_call(op, row, of_row).graph.pruned(),
                                            length.value_or(-1),
                                            runtime::execution_of(options, x.device)});
}

int SubtreeReducer::rounds() const { return impl_->graph.rounds(); }

std::vector<Tensor> SubtreeReducer::fold(int round, std::span<const TensorView> inputs,
                                         const TensorView& first) const {
  impl_->check_round(round);
  std::vector<TensorView> all(inputs.begin(), inputs.end());
  all.push_back(first);
  const graph::Graph piece = graph::graph_for_piece(impl_->graph, round, 0, impl_->length);
  return impl_->run(with_first_positions(piece), all);
}

std::vector<Tensor> SubtreeReducer::join(int round, std::span<const TensorView> children) const {
  impl_->check_round(round);
  return impl_->run(graph::graph_for_merge(impl_->graph, round), children);
}

std::vector<Tensor> SubtreeReducer::finish(std::span<const TensorView> inputs) const {
  const auto scope = impl_->graph.has_element_output() ? graph::Scope::Element : graph::Scope::Row;
  const graph::Graph rest = graph::graph_for_finish(impl_->graph, scope, impl_->length);
  ensure(!has_node(rest, graph::Op::Position), "only folds read positions");
  return impl_->run(rest, inputs);
}

}  // namespace treefold
