// A fold along rows that also sums down the columns, in the same pass over memory. The backward
// pass of a norm layer is one: the gradient of its input needs sums along each row, and that of its
// weight is a sum over the rows.
//
// It only saves time, since two fold tasks give the same bits. So unlike with other tasks, a back
// end may have no schedule for it at all.
#pragma once

#include <optional>
#include <vector>

#include "graph/fold_task.hpp"

namespace treefold::graph {

struct TwoWayTask {
  /// Its last outputs are the terms to sum, in float32 and with a stride of 0 from row to row. It
  /// has one kept and one reduced axis, which both run forwards.
  FoldTask rows;
  std::vector<DType> sum_types;  ///< What those operands really hold: dense lines of these types.

  TaskInfo info() const;

  /// Throws, since it is never tuned.
  TwoWayTask with_operands(const Dims& shape, AxisSet reduced,
                           std::span<const TensorView> operands) const;
};

/// Like `make_fold_task`, for a graph whose first output is a dense one of element scope, and whose
/// last `sums` outputs are summed over the rows. Nothing unless the layout is as described above.
std::optional<TwoWayTask> make_two_way_task(const Graph& graph, const Dims& shape, AxisSet reduced,
                                            std::vector<TensorView> operands, int sums);

}  // namespace treefold::graph
