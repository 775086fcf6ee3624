// Writes the part of a kernel that depends on the graph's folds.
#pragma once

#include <string>

#include "plan/graph.hpp"

namespace treefold::gpu {

/// The name of one field of a fold's state, as a member of `State`.
std::string field_name(plan::Value fold, int field);

/// The definition of `TF_STATE_FIELDS`, which kernels/states.cl explains.
std::string state_fields_source(const plan::Graph& graph);

/// `combine(round, left, right)` and `commutes(round)`. An empty state is never to the left of one
/// that is not, unless the graph's own leaves can be empty.
std::string combine_source(const plan::Graph& graph);

/// The bytes of a `State`, at most.
int state_bytes(const plan::Graph& graph);

/// Whether every fold gives the same bits however its operands are grouped.
bool is_associative(const plan::Graph& graph);

}  // namespace treefold::gpu
