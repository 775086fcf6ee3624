#include "graph/fold_task.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/memory.hpp"
#include "graph/split.hpp"

namespace treefold::graph {
namespace {

std::uint64_t hash_of(const Graph& graph) {
  std::uint64_t hash = 0;
  for (Value value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    hash = stable_hash({static_cast<int>(node.op), static_cast<int>(node.type),
                        static_cast<int>(node.scope), static_cast<std::int64_t>(node.immediate)},
                       hash);
    hash = stable_hash({reinterpret_cast<const char*>(node.args.data()), sizeof node.args}, hash);
  }
  for (const auto& [value, scope] : graph.outputs()) {
    hash = stable_hash({value, static_cast<int>(scope)}, hash);
  }
  return hash;
}

bool allows_any_order(const Graph& graph) {
  for (Value value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    if (node.op == Op::Position) return false;
    if (node.op == Op::Fold && !numerics::is_orderless(node.combiner(), node.type)) return false;
  }
  return true;
}

/// The task for rows of length 0. Every fold gives its identity, and element outputs are dropped.
FoldTask make_task_without_positions(const Graph& graph, const Dims& rows, AxisSet reduced,
                                     std::span<const TensorView> operands) {
  std::vector<TensorView> kept;
  std::vector<int> dropped;
  for (int i = 0; i < graph.operand_count(); ++i) {
    if (graph.operand_scope(i) == Scope::Row) {
      kept.push_back(operands[i]);
    } else if (i < std::ssize(graph.inputs())) {
      kept.push_back(TensorView::contiguous(operands[i].data, operands[i].dtype, {}));
    } else {
      dropped.push_back(i);
    }
  }
  FoldTask task = make_fold_task(without_positions(graph), rows, reduced, kept);
  task.layout.dropped = dropped;
  return task;
}

}  // namespace

std::vector<bool> used_operands(const Graph& graph) {
  const std::vector<bool> needed = graph.needed_by(graph.roots(), true);
  std::vector<bool> used;
  for (const Value input : graph.inputs()) used.push_back(needed[input]);
  used.resize(graph.operand_count(), true);
  return used;
}

FoldTask make_fold_task(const Graph& graph, const Dims& shape, AxisSet reduced,
                        std::span<const TensorView> operands, std::optional<Window> window) {
  ensure(std::ssize(operands) == graph.operand_count(), "a task needs one view per operand");
  const Dims rows = reduced_shape(shape, reduced, true);
  if (graph.outputs().empty() || element_count(rows) == 0) return {graph.pruned(), {}};
  if (element_count(shape) == 0) return make_task_without_positions(graph, rows, reduced, operands);

  FoldTask task{graph.pruned(), {}};
  const std::vector<bool> used = used_operands(task.graph);
  std::vector<TensorView> views;
  int main = 0;
  std::pair<std::int64_t, int> greatest{-1, 0};
  for (int i = 0; i < graph.operand_count(); ++i) {
    ensure(operands[i].dtype == graph.operand_type(i), "a view must have its operand's type");
    const bool per_row = graph.operand_scope(i) == Scope::Row;
    TensorView& view =
        views.emplace_back(operands[i].broadcast_to(per_row ? rows : shape).broadcast_to(shape));
    // The strides of an unused input must not keep axes from merging.
    if (!used[i]) view.byte_strides = Dims::filled(shape.size(), 0);
    // The main operand has the most elements. A tie goes to the widest input.
    const bool is_input = i < std::ssize(graph.inputs());
    const std::pair weight{distinct_elements(shape, view.byte_strides),
                           is_input ? size_of(view.dtype) : 0};
    if (used[i] && weight > greatest) std::tie(main, greatest) = std::pair(i, weight);
  }
  task.layout = make_layout(views, reduced, main, !window && allows_any_order(task.graph), window);
  return task;
}

std::int64_t bytes_moved(const FoldTask& task) {
  const Layout& layout = task.layout;
  const std::vector<bool> used = used_operands(task.graph);
  std::int64_t bytes = 0;
  for (int i = 0; i < std::ssize(layout.operands); ++i) {
    if (!used[i]) continue;
    const Operand& operand = layout.operands[i];
    bytes += distinct_elements(layout.kept, operand.kept_strides) *
             std::min(layout.length, distinct_elements(layout.reduced, operand.reduced_strides)) *
             size_of(task.graph.operand_type(i));
  }
  return bytes;
}

TaskInfo FoldTask::info() const {
  std::vector<OperandType> types;
  for (int i = 0; i < graph.operand_count(); ++i) {
    OperandType& operand = types.emplace_back(OperandType{graph.operand_type(i)});
    if (graph.operand_scope(i) == Scope::Row) operand.row_length = 1;
  }
  TaskInfo info = layout_info(layout, types);
  info.kind = graph.rounds() == 0 ? "map" : "reduce";
  info.arithmetic = hash_of(graph);
  info.inputs = static_cast<int>(graph.inputs().size());
  return info;
}

FoldTask FoldTask::with_operands(const Dims& shape, AxisSet reduced,
                                 std::span<const TensorView> operands) const {
  return make_fold_task(graph, shape, reduced, operands);
}

}  // namespace treefold::graph
