#pragma once

#include "graph/graph.hpp"
#include "runtime/partial/header.hpp"

namespace treefold::runtime {

/// The graph whose folds a `Partial` holds. Throws if no call has this header.
///
/// It is the op's own, except for logsumexp, whose caller supplies the first round's maximum as the
/// shift. To catch a wrong shift, the second round finds the maximum again, and the result is NaN
/// unless the two agree.
graph::Graph state_graph(const PartialHeader& header);

}  // namespace treefold::runtime
