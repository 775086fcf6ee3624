// Cuts a graph at its folds, so that pieces of a row can be folded apart and their states merged
// later: by blocks, threads, file windows or ranks.
//
// A row that is cut into pieces takes these graphs, the first two once for each round:
//
//   elements -> graph_for_piece -> a state for each piece -> graph_for_merge -> the row's state
//   the row's states of all rounds -> graph_for_finish -> outputs
//
// A *state list* is every field of some folds, unrounded, in the order of `Graph::folds`. It is
// *finished* once it covers the whole row.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.hpp"

namespace treefold::graph {

/// The types of the state list of the folds of one round.
std::vector<DType> state_types(const Graph& graph, int round);

/// Folds a piece of a row for one round. Inputs: the graph's own, then the finished state lists of
/// the earlier rounds (row scope). Outputs: this round's state list. `first_position` is added to
/// every `Position`; a `length` that is not negative replaces `Length`.
Graph graph_for_piece(const Graph& graph, int round, std::int64_t first_position = 0,
                      std::int64_t length = -1);

/// Folds the states of pieces that are aligned subtrees of one size, the last possibly short.
/// Inputs: the round's state list, one piece per position. Outputs: the finished state list.
Graph graph_for_merge(const Graph& graph, int round);

/// The rest of the graph, with `length` as above; it has no folds. Inputs: the graph's own,
/// then the finished state lists of all rounds (row scope). Outputs: those of the graph's outputs
/// that have `scope`.
Graph graph_for_finish(const Graph& graph, Scope scope, std::int64_t length);

/// `graph_for_merge` of the last round and `graph_for_finish` of row scope as one graph. Inputs:
/// the graph's own, the finished state lists of the earlier rounds, then the last round's pieces.
/// Outputs: the graph's outputs of row scope, then, if it `keeps_last_states`, the last round's
/// finished state list.
Graph graph_for_merge_and_finish(const Graph& graph, std::int64_t length);

/// Whether anything can read the last round's states once the outputs of row scope are written.
inline bool keeps_last_states(const Graph& graph) {
  return graph.has_element_output() || graph.alarm();
}

/// What is left to do for `outputs` after a round, with later rounds counted from 1 again. Inputs:
/// the graph's own, then the finished state lists up to that round (row scope). It has no alarm.
Graph graph_after(const Graph& graph, int round, std::span<const Graph::Output> outputs);

/// The graph for rows of no positions: every fold gives its identity. It keeps the outputs of row
/// scope, and reads no input of element scope.
Graph without_positions(const Graph& graph);

}  // namespace treefold::graph
