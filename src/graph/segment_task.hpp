// The task of `segment_reduce` and `reduce_many`: one graph, folded over rows whose lengths are
// known only when it runs.
//
// One axis of the inputs is divided into *segments*, and their other axes are its *columns*. Each
// pair of a segment and a column is a row of the graph, with its own `Length`, and with positions
// that count from the segment's start.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.hpp"
#include "graph/layout.hpp"

namespace treefold::graph {

/// What a task's *index* holds.
enum class Grouping : std::uint8_t {
  Offsets,  ///< Where each segment starts, and where the last one ends.
  Ids,      ///< The segment of each index of the axis.
  Table,    ///< A `TensorTable`. It is in host memory on every device.
};

/// Lets separate dense tensors be the segments of one axis, as if they lay end to end. It is a
/// matrix of int64, each of whose lines has an entry for each tensor, and one more.
struct TensorTable {
  static constexpr int offsets = 0;
  static constexpr int places = 1;     ///< Where along the outputs each tensor's results go.
  static constexpr int addresses = 2;  ///< The first of one line for each of the graph's inputs.
};

/// It runs with the graph's inputs, then the index, then the graph's outputs. With a table, the
/// inputs' pointers are unused.
struct SegmentTask {
  Graph graph;  ///< It has one round, inputs of element scope and outputs of row scope.
  /// The bits of each output for a segment with no elements, for which the graph is not run.
  std::vector<std::uint64_t> empty_results;
  Grouping grouping = Grouping::Offsets;
  TaskOperand index;
  std::int64_t segments = 0;
  /// Of the graph's operands. Its kept axes are the columns, and its one reduced axis, which may
  /// have a length of 0, is the divided one. Outputs step through the segments by that stride.
  Layout layout;

  int inputs() const { return static_cast<int>(graph.inputs().size()); }
  std::int64_t columns() const { return layout.rows; }

  /// Ids are sorted first, each with its place on the axis. If only one element lies at each place,
  /// the sort moves that instead, which saves fetching it from a random address.
  bool sorts_elements() const { return grouping == Grouping::Ids && inputs() * columns() == 1; }

  /// What is left to do after the sort, which gives dense offsets of this type.
  SegmentTask after_sorting(DType offsets) const;

  TaskInfo info() const;

  /// Throws. A stand-in would need an index with telling values, so segments are never tuned.
  SegmentTask with_operands(const Dims& shape, AxisSet reduced,
                            std::span<const TensorView> operands) const;
};

/// The layout for views that have the same shape, except along `axis`. The first is the main input.
Layout make_segment_layout(std::vector<TensorView> operands, int axis);

}  // namespace treefold::graph
