// Shares the blocks of a matrix product's k among chips, so that one all-reduce finishes its tree.
//
// Each chip takes one subtree of the blocks, and the all-reduce joins the chips as the tree would
// join those subtrees. Six chips share eight blocks like this:
//
//   blocks  ((0   1)  (2   3))  ((4 5)  (6 7))
//   chips   ((0 + 1) + (2 + 3)) + ( 4  +  5  )
#pragma once

#include <cstdint>
#include <vector>

#include "treefold/group.hpp"

namespace treefold::program {

/// The block for a product that names none: k in 8 blocks, whichever of 1 to 8 `chips` there are.
/// That number is doubled until every chip can have a block, and none is longer than `longest`.
std::int64_t block_for_split(std::int64_t k, int chips, std::int64_t unit, std::int64_t longest);

/// How many blocks each chip takes, such that the greatest share is as small as it can be. A chip
/// may get none; it then adds +0.
std::vector<std::int64_t> share_blocks(std::int64_t blocks, int chips, FoldOrder order);

}  // namespace treefold::program
