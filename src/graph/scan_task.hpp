// The task of `cumsum` and its siblings: a reduction of every prefix of each row.
//
// The tree of n elements joins whole subtrees, one for each bit that is set in n, from the shortest
// to the longest. So an element's result is the element, joined in turn to the total of each
// subtree that is a left sibling of one that holds it. This is Sklansky's scan:
//
//   position 6 = 0b110:    (x0 + x1 + x2 + x3)  +  ((x4 + x5)  +  x6)
//
// Those totals are the element's *carries*. Other scans add them up first and hand on one number,
// which rounds differently. Here only an associative combiner may do that.
#pragma once

#include <span>

#include "graph/graph.hpp"
#include "graph/layout.hpp"

namespace treefold::graph {

struct ScanTask {
  /// The graph of a reduction, in which each fold stands for its results on all prefixes. It has
  /// one round of `Add`, `Mul`, `Min` and `Max`, and one output, of element scope, that reads the
  /// inputs only through those. A `Mul` of floats follows the range rule of `prod`.
  Graph graph;
  Layout layout;  ///< One reduced axis, along which the main operand runs forwards in memory.
  bool is_backwards = false;  ///< Whether the scan starts from the layout's last position.

  TaskInfo info() const;
  ScanTask with_operands(const Dims& shape, AxisSet reduced,
                         std::span<const TensorView> operands) const;

  /// The layout with position 0 where the scan starts. Its alignments are not to be relied on.
  Layout layout_in_order() const;
};

/// `operands` are the graph's, and broadcast to `shape`. `reduced` holds at most one axis.
ScanTask make_scan_task(const Graph& graph, const Dims& shape, AxisSet reduced,
                        std::span<const TensorView> operands, bool reverse);

}  // namespace treefold::graph
