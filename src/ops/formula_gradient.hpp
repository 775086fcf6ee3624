// A gradient's formula as a graph, and the means to cut that where one task cannot run it whole.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "ops/call.hpp"
#include "treefold/gradient.hpp"

namespace treefold::ops {

class BackwardPass;

struct GradientGraph {
  graph::Graph graph;  ///< It has no outputs yet.
  /// Those of the forward call, then the incoming gradients and the saved results.
  std::vector<TensorView> inputs;
  std::map<std::string_view, graph::Value> gradients;  ///< The wanted ones, in the accumulator.

  std::vector<graph::Value> roots() const;
  std::map<graph::Value, TensorView> known_inputs() const;
};

/// For a checked call of an op whose rule has a formula.
GradientGraph gradient_graph(const Call& call, const ReduceOptions& options,
                             const Backward& backward);

/// The values per row that `roots` are, or that they read element by element.
std::vector<graph::Value> row_values_behind(const graph::Graph& graph,
                                            std::vector<graph::Value> roots);

struct PartOfGraph {
  graph::Graph graph;  ///< It has no outputs yet.
  std::vector<TensorView> inputs;
  std::vector<graph::Value> values;  ///< The copies of the roots.
};

/// Copies what it takes to get from the `known` values, which lie in memory, to `roots`. Those that
/// are read become inputs of element scope.
PartOfGraph part_of(const graph::Graph& source, const std::vector<graph::Value>& roots,
                    const std::map<graph::Value, TensorView>& known);

/// The steps of such an op, and those of its `segment_reduce`.
void add_formula_steps(BackwardPass& pass);
void add_segment_steps(BackwardPass& pass);

}  // namespace treefold::ops
