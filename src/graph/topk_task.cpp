#include "graph/topk_task.hpp"

#include <array>

#include "core/hash.hpp"

namespace treefold::graph {

TopKTask make_topk_task(std::span<const TensorView> operands, AxisSet reduced, bool largest) {
  TopKTask task{.type = operands[0].dtype,
                .value_type = operands[1].dtype,
                .index_type = operands[2].dtype,
                .k = reduced_length(operands[1].shape, reduced),
                .largest = largest};
  if (operands[1].size() == 0) return task;
  std::vector<TensorView> views(operands.begin(), operands.end());
  for (TensorView& view : views) view.shape = operands[0].shape;
  task.layout = make_layout(views, reduced, /*main=*/0, /*any_order=*/false);
  return task;
}

TaskInfo TopKTask::info() const {
  TaskInfo info =
      layout_info(layout, std::to_array<OperandType>({{type}, {value_type, k}, {index_type, k}}));
  info.kind = "topk";
  info.arithmetic = stable_hash({k, largest ? 1 : 0}, 0);
  info.inputs = 1;
  return info;
}

TopKTask TopKTask::with_operands(const Dims& /*shape*/, AxisSet reduced,
                                 std::span<const TensorView> operands) const {
  return make_topk_task(operands, reduced, largest);
}

}  // namespace treefold::graph
