// Shapes of graph that back ends run faster than node by node.
#pragma once

#include "graph/graph.hpp"

namespace treefold::graph {

/// If `value` is whether the position equals a value of row scope, that value. Otherwise none.
inline Value compared_position(const Graph& graph, Value value) {
  const Node& node = graph[value];
  const bool is_so = node.op == Op::Equal && graph[node.args[0]].op == Op::Position &&
                     graph[node.args[1]].scope == Scope::Row;
  return is_so ? node.args[1] : no_value;
}

}  // namespace treefold::graph
