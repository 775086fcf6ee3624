#include "graph/two_way_task.hpp"

#include <stdexcept>

namespace treefold::graph {

std::optional<TwoWayTask> make_two_way_task(const Graph& graph, const Dims& shape, AxisSet reduced,
                                            std::vector<TensorView> operands, int sums) {
  TwoWayTask task;
  for (int i = graph.operand_count() - sums; i < graph.operand_count(); ++i) {
    TensorView& view = operands[i];
    const bool is_one_row = view.shape == reduced_shape(shape, ~reduced, /*keepdims=*/true);
    if (!is_one_row || graph.operand_type(i) != DType::Float32) return std::nullopt;
    task.sum_types.push_back(view.dtype);
    view = TensorView::contiguous(view.data, DType::Float32, view.shape, view.device);
  }
  task.rows = make_fold_task(graph, shape, reduced, operands);

  // The layout may have merged, sorted and reversed axes. The dense output shows whether they still
  // run in the order of the trees.
  const Layout& layout = task.rows.layout;
  const int dense = static_cast<int>(graph.inputs().size());
  const std::int64_t size = size_of(graph.operand_type(dense));
  const bool is_in_order = layout.kind == LayoutClass::Rows &&
                           layout.operands[dense].reduced_strides == Dims{size} &&
                           layout.operands[dense].kept_strides == Dims{layout.length * size};
  return is_in_order ? std::optional(task) : std::nullopt;
}

TaskInfo TwoWayTask::info() const {
  TaskInfo info = rows.info();
  info.kind = "two-way";
  return info;
}

TwoWayTask TwoWayTask::with_operands(const Dims& /*shape*/, AxisSet /*reduced*/,
                                     std::span<const TensorView> /*operands*/) const {
  throw std::logic_error("a two-way task is never tuned");
}

}  // namespace treefold::graph
