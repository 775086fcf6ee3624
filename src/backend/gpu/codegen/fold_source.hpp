// Writes the part of a kernel that depends on the graph's folds.
#pragma once

#include <string>

#include "graph/graph.hpp"

namespace treefold::gpu {

/// The member of a `State` that holds a field for a row, whose number is a kernel expression.
std::string field_of_row(const graph::Graph& graph, graph::Value fold, int field,
                         std::string_view row);

/// The lists that kernels/states.cl explains, and `TF_EACH_ROW` and `TF_EACH_ROUND`.
std::string state_fields_source(const graph::Graph& graph, int width);

/// `combine(round, left, right)`, and `commutes(round)`, which says whether its arguments may be
/// swapped. `combine` relies on this: an empty state is never to the left of one that is not,
/// unless the graph's own leaves can be empty, as under a mask.
std::string combine_source(const graph::Graph& graph, int width);

/// The bytes of a `State`, at most.
int state_bytes(const graph::Graph& graph);

}  // namespace treefold::gpu
