// A task is what one kernel, or a few that belong together, must compute, and where its operands
// lie. It is all that a back end is asked to run.
//
// Only back ends tell the kinds apart. Each kind has two methods for everyone else:
//
//   TaskInfo info() const;
//   Kind with_operands(shape, reduced, operands) const;
#pragma once

#include <variant>

#include "graph/fold_task.hpp"
#include "graph/matmul_task.hpp"
#include "graph/topk_task.hpp"

namespace treefold::graph {

using Task = std::variant<FoldTask, TopKTask, MatmulTask>;

inline TaskInfo info_of(const Task& task) {
  return std::visit([](const auto& kind) { return kind.info(); }, task);
}

/// The same computation on other tensors, which have the axes of those in `info_of(task)` but may
/// be shorter along any. The tuner times such a stand-in in bounded memory.
inline Task with_operands(const Task& task, const Dims& shape, AxisSet reduced,
                          std::span<const TensorView> operands) {
  return std::visit(
      [&](const auto& kind) -> Task { return kind.with_operands(shape, reduced, operands); }, task);
}

}  // namespace treefold::graph
