// The task of nearly every op: a graph of maps and folds, bound to a memory layout.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.hpp"
#include "graph/layout.hpp"

namespace treefold::graph {

struct FoldTask {
  Graph graph;
  Layout layout;

  TaskInfo info() const;
  FoldTask with_operands(const Dims& shape, AxisSet reduced,
                         std::span<const TensorView> operands) const;
};

/// Binds a graph to its operands, inputs first. It looks at their strides, byte order and
/// alignment, and not at their memory. An operand of element scope must broadcast to `shape`, and
/// one of row scope to `shape` with a length of 1 along `reduced`. The task's graph is pruned. If
/// rows have a length of 0, it is rewritten to give each fold's identity, so back ends never meet
/// an empty row.
FoldTask make_fold_task(const Graph& graph, const Dims& shape, AxisSet reduced,
                        std::span<const TensorView> operands, std::optional<Window> window = {});

/// For each operand, whether the graph touches it: an input may feed no output.
std::vector<bool> used_operands(const Graph& graph);

/// The bytes that a task must read and write, each once.
std::int64_t bytes_moved(const FoldTask& task);

}  // namespace treefold::graph
