// Every reduction but top-k, as maps and folds. Calls, programs and partial states all expand
// these recipes, which is why they agree bit for bit.
#pragma once

#include <vector>

#include "plan/graph.hpp"
#include "treefold/options.hpp"

namespace treefold::plan {

/// The tensors of a reduction, as values of a graph. `ids` has row scope.
struct Sources {
  Value x = no_value;
  Value where = no_value;
  Value other = no_value;
  Value ids = no_value;
  Value weight = no_value;
  Value bias = no_value;
};

/// Adds `op` to `graph` and returns its results, in their final types. Of `options` it reads the
/// types, `skip_nan` and the op's own numbers, and throws if the op cannot take them.
///
/// `length` is the number of positions. The graph depends only on whether it is 0, which is an
/// error for the extrema; since an empty result is no error, pass 1 where there are no rows.
std::vector<Value> expand(Graph& graph, Reduction op, const Sources& sources,
                          const ReduceOptions& options, std::int64_t length);

/// Whether the op's result has the input's shape, as that of softmax has.
bool keeps_shape(Reduction op);

/// Whether the default is the last axis rather than every axis.
bool defaults_to_last_axis(Reduction op);

}  // namespace treefold::plan
