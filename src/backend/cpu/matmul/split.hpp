// A product whose k is cut into splits, as two products. The first has the splits as one more batch
// axis, and leaves their unrounded sums in the workspace. The second multiplies those by a row of
// ones with a `block` of 1, which is the tree over the splits, and adds the bias and rounds.
#pragma once

#include <cstdint>

#include "graph/matmul_task.hpp"

namespace treefold::cpu {

struct SplitProduct {
  graph::MatmulTask parts;  ///< Its last split may have fewer terms than its k.
  graph::MatmulTask join;   ///< Its a is a single 1, and its b the result of `parts`.
  std::int64_t workspace_bytes;
};

/// `terms` is a power of two of chains.
SplitProduct split_product(const graph::MatmulTask& task, std::int64_t terms);

}  // namespace treefold::cpu
