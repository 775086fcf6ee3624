#pragma once

#include "graph/graph.hpp"
#include "runtime/partial/header.hpp"

namespace treefold::runtime {

/// The graph whose folds a `Partial` holds. Throws if no call has this header.
///
/// It is the op's own, except for logsumexp. There the caller supplies the first round's maximum,
/// as the shift. So the second round finds the maximum again, and the result is NaN unless they
/// agree.
graph::Graph state_graph(const PartialHeader& header);

}  // namespace treefold::runtime
