#include "graph/index_task.hpp"

#include <stdexcept>

#include "core/memory.hpp"

namespace treefold::graph {

IndexTask make_index_task(Indexing indexing, const TensorSpec& from, const TensorSpec& to,
                          int axis) {
  const std::span<const std::int64_t> lengths(to.shape.begin(), to.shape.end());
  IndexTask task{.indexing = indexing,
                 .outer = element_count(Dims(lengths.first(axis))),
                 .from_length = from.shape[axis],
                 .to_length = to.shape[axis],
                 .inner = element_count(Dims(lengths.subspan(axis + 1))),
                 .unit = size_of(to.dtype)};
  if (indexing == Indexing::Gather) {
    const std::int64_t run_bytes = task.inner * task.unit;
    task.unit = alignment_of(run_bytes);
    task.inner = run_bytes / task.unit;
  }
  return task;
}

TaskInfo IndexTask::info() const {
  TaskInfo info{.kind = "index", .layout_class = "elementwise", .shape = {count()}, .inputs = 2};
  if (count() == 0) return info;
  const TensorView bytes = TensorView::contiguous(nullptr, DType::UInt8, info.shape);
  info.operands.assign(3, {bytes, 0, max_alignment});
  return info;
}

IndexTask IndexTask::with_operands(const Dims& /*shape*/, AxisSet /*reduced*/,
                                   std::span<const TensorView> /*operands*/) const {
  throw std::logic_error("an index task is never tuned");
}

}  // namespace treefold::graph
