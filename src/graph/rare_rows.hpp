// Keeps work that only rare rows need from slowing down the others.
//
// The norm of a row is sqrt(sum(x * x)), unless that sum overflows, in which case it comes from a
// second sum of scaled elements. The op's graph holds both sums, and chooses with a
// `Graph::select_rarely`. That *full* graph defines the result, and running it is always right.
//
// Its *usual* graph assumes that every rare condition is false, which leaves only the first sum,
// and raises an *alarm* for a row in which one is true after all. A back end runs the usual graph,
// and then the full one if there was an alarm. It may do so for any set of rows that holds the rare
// ones, since the two graphs give the same bits in all others.
#pragma once

#include <optional>
#include <vector>

#include "graph/fold_task.hpp"

namespace treefold::graph {

/// The usual graph, with the alarm as one more output: a bool per row. It gives nothing if that
/// graph would save no fold.
std::optional<Graph> usual_graph(const Graph& full);

/// The usual graph as a task with the same operands, and a `Graph::Alarm`.
std::optional<FoldTask> usual_task(const FoldTask& full);

/// The usual and the full graph as one, which shares their common nodes. The usual graph's nodes
/// keep their numbers and rounds, and its outputs and alarm are those of the whole.
struct GraphWithRetry {
  Graph graph;
  std::vector<Value> full_outputs;  ///< What the full graph stores in each output instead.
};

/// The folds that only the full graph has start at `first_round`. With `one_by_one`, each
/// of them whose state has several fields gets a round of its own, which takes more passes
/// and fewer registers.
GraphWithRetry with_retry(const Graph& usual, const Graph& full, int first_round, bool one_by_one);

/// What the full graph has left to do after the usual one has run. Inputs: the usual graph's, then
/// the finished state lists of its rounds. Outputs: the full graph's.
Graph retry_graph(const Graph& usual, const Graph& full);

}  // namespace treefold::graph
