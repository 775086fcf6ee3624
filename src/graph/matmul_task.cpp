#include "graph/matmul_task.hpp"

#include "core/fail.hpp"
#include "core/memory.hpp"

namespace treefold::graph {

TaskInfo MatmulTask::info() const {
  const auto dense = [&](const Dims& shape) {
    return TaskOperand{TensorView::contiguous(nullptr, type, shape), 0, max_alignment};
  };
  return {.kind = "matmul",
          .layout_class = "matmul",
          .layout = fmt::format("[{0}, {1}] times [{1}, {2}]", m, k, n),
          .shape = {m, k, n},
          .reduced = AxisSet().set(1),
          .operands = {dense({m, k, 1}), dense({1, k, n}), dense({m, 1, n})},
          .inputs = 2,
          .main = 1};
}

MatmulTask MatmulTask::with_operands(const Dims& shape, AxisSet /*reduced*/,
                                     std::span<const TensorView> /*operands*/) const {
  return {type, shape[0], shape[1], shape[2]};
}

}  // namespace treefold::graph
