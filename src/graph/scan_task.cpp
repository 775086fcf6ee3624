#include "graph/scan_task.hpp"

#include <bit>
#include <vector>

#include "core/hash.hpp"
#include "core/memory.hpp"
#include "graph/fold_task.hpp"

namespace treefold::graph {

ScanTask make_scan_task(const Graph& graph, const Dims& shape, AxisSet reduced,
                        std::span<const TensorView> operands, bool reverse) {
  ScanTask task{.graph = graph.pruned()};
  if (element_count(shape) == 0) return task;
  std::vector<TensorView> views;
  for (const TensorView& view : operands) views.push_back(view.broadcast_to(shape));
  const bool is_broadcast = distinct_elements(shape, views[0].byte_strides) < element_count(shape);
  const int main = is_broadcast ? graph.operand_count() - 1 : 0;

  // With one reduced axis, `any_order` only turns it round if the main operand runs backwards.
  task.layout = make_layout(views, reduced, main, /*any_order=*/true);
  if (task.layout.length > 1) {
    const bool is_turned = views[main].byte_strides[std::countr_zero(reduced.to_ulong())] < 0;
    task.is_backwards = reverse != is_turned;
  }
  return task;
}

TaskInfo ScanTask::info() const {
  TaskInfo info = FoldTask{graph, layout}.info();
  info.kind = "scan";
  info.arithmetic = stable_hash({is_backwards ? 1 : 0}, info.arithmetic);
  return info;
}

ScanTask ScanTask::with_operands(const Dims& shape, AxisSet reduced,
                                 std::span<const TensorView> operands) const {
  return make_scan_task(graph, shape, reduced, operands, is_backwards);
}

Layout ScanTask::layout_in_order() const {
  Layout ordered = layout;
  if (!is_backwards) return ordered;
  for (Operand& operand : ordered.operands) {
    operand.offset += (layout.length - 1) * operand.reduced_strides[0];
    operand.reduced_strides[0] = -operand.reduced_strides[0];
  }
  return ordered;
}

}  // namespace treefold::graph
