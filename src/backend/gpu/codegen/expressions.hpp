// The kernel expressions of a graph's nodes, whatever the kernel calls its variables.
#pragma once

#include <functional>
#include <string>

#include "graph/graph.hpp"

namespace treefold::gpu {

/// Gives the variable that holds a node's value.
using NameOf = std::function<std::string(graph::Value)>;

/// The value of a constant, or of a node that only maps its arguments.
std::string map_expression(const graph::Graph& graph, graph::Value value, const NameOf& name);

/// The bits that an output stores for a node whose value is in `variable`.
std::string stored_bits(const graph::Node& node, const std::string& variable);

}  // namespace treefold::gpu
