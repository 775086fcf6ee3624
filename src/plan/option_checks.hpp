#pragma once

#include <cstdint>

#include "plan/recipes.hpp"

namespace treefold::plan {

/// Throws if `op` is given an option or a tensor that it does not take, lacks one that it needs, or
/// cannot use their types or values. `length` is the number of positions.
void check_options(Reduction op, const Graph& graph, const Sources& sources,
                   const ReduceOptions& options, std::int64_t length);

}  // namespace treefold::plan
