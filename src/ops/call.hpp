// Checks a call of the public API and turns it into a task.
#pragma once

#include <vector>

#include "ops/table.hpp"

namespace treefold::ops {

struct Call {
  Reduction op = Reduction::Sum;
  Dims shape;  ///< The domain: the input's shape, broadcast against `other`.
  AxisSet reduced;
  /// In the order of `Plan::run`, each broadcastable to the domain as `make_fold_task` requires.
  std::vector<TensorView> inputs;
  std::vector<TensorSpec> results;
  graph::Graph graph;  ///< Empty for an op with a kernel of its own.
};

/// Throws, with the op's name before the cause, if the call is wrong in any way.
Call check_call(Reduction op, const TensorView& x, const ReduceOptions& options);

/// The task that writes to `options.out`, or else to dense and aligned results.
graph::Task make_task(const Call& call, const ReduceOptions& options);

/// Fills in the domain, the reduced axes and the inputs of a call whose tensors broadcast together.
void bind_inputs(Call& call, const TensorView& x, const ReduceOptions& options);

/// The axes of `shape` that the op reduces: `axes`, or else its default.
AxisSet reduced_axes(Reduction op, const Axes& axes, const Dims& shape);

/// Adds an input to `graph` for each tensor of a call, in the order of `Call::inputs`.
Sources add_sources(graph::Graph& graph, DType input, const ReduceOptions& options);

/// Adds an op with checked options to `graph`, and returns its results in their final types.
///
/// `length` is the number of positions in a row. Extrema refuse a length of 0; since an empty
/// result is no error, pass 1 where there are no rows.
std::vector<graph::Value> decompose(graph::Graph& graph, Reduction op, const Sources& sources,
                                    const ReduceOptions& options, std::int64_t length);

/// Gives a view of one value per row the rank of the domain, with a length of 1 along `reduced`.
TensorView with_reduced_axes(const TensorView& rows, int rank, AxisSet reduced);

}  // namespace treefold::ops
