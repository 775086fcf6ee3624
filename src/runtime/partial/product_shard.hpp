// A matrix product whose k is cut into pieces.
//
// To a partial state it is a sum along the first axis of [k, result...], where one position is a
// whole block. The state of a subtree of blocks is the product of those terms, left unrounded.
#pragma once

#include "runtime/partial/shard.hpp"

namespace treefold::runtime {

Shard check_product_shard(const TensorView& a, const ReduceOptions& options);

/// The sum of the blocks, and what follows it. Its inputs are laid out as the product's are.
graph::Graph product_graph(const PartialHeader& header);

void append_product(const BoundShard& piece, PartialFold& fold);

}  // namespace treefold::runtime
