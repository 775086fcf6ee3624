#include "graph/segment_task.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "core/hash.hpp"
#include "core/memory.hpp"

namespace treefold::graph {

Layout make_segment_layout(std::vector<TensorView> operands, int axis) {
  if (operands.back().size() == 0) return {};
  const std::int64_t length = operands[0].shape[axis];
  // A shorter axis would be dropped, and with it the outputs' stride.
  for (TensorView& view : operands) view.shape[axis] = 2;
  Layout layout = make_layout(operands, AxisSet().set(axis), /*main=*/0, /*any_order=*/false);
  layout.reduced[0] = layout.length = length;
  return layout;
}

SegmentTask SegmentTask::after_sorting(DType offsets) const {
  SegmentTask sorted = *this;
  sorted.grouping = Grouping::Offsets;
  sorted.index = {TensorView::contiguous(nullptr, offsets, {segments + 1}), 0, max_alignment};
  if (sorts_elements()) {
    Operand& elements = sorted.layout.operands[0];
    elements.alignment = max_alignment;
    elements.reduced_strides[0] = size_of(graph.operand_type(0));
  }
  return sorted;
}

TaskInfo SegmentTask::info() const {
  std::vector<OperandType> types;
  for (int i = 0; i < graph.operand_count(); ++i) {
    types.push_back({graph.operand_type(i), i < inputs() ? layout.length : segments});
  }
  TaskInfo info = layout_info(layout, types);
  info.kind = "segments";
  info.layout = fmt::format("{} segments; {}", segments, info.layout);
  info.arithmetic = stable_hash(to_string(graph));
  info.inputs = inputs() + 1;
  if (!info.operands.empty()) info.operands.insert(info.operands.begin() + inputs(), index);
  return info;
}

SegmentTask SegmentTask::with_operands(const Dims& /*shape*/, AxisSet /*reduced*/,
                                       std::span<const TensorView> /*operands*/) const {
  throw std::logic_error("a task of segments has no stand-in");
}

}  // namespace treefold::graph
