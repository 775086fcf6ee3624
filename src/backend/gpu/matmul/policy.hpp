// The tiles that a product can use, and what the choice between them reads. They change speed and
// never bits. docs/internals/gpu-matmul.md says where the figures come from.
#pragma once

#include <span>

#include "backend/gpu/matmul/tile.hpp"

namespace treefold::gpu::matmul {

/// A tile, and the nanoseconds that each term of k takes it.
struct TimedTile {
  Tile tile;
  double term = 0;        ///< Of its compute unit's time.
  double least_term = 0;  ///< Even if it has the unit to itself, where that is longer.
};

/// Nanoseconds for the other things that a product does.
struct Costs {
  double item = 0;         ///< To start one.
  double chain = 0;        ///< To start another chain of an item.
  double result = 0;       ///< To store one.
  double join = 0;         ///< To join one sum to a node of the tree.
  double stored_node = 0;  ///< To take one sum through the workspace.
  double memory_byte = 0;  ///< Each byte of a, b and the result once.
  double cache_byte = 0;   ///< Each byte that a block or cluster loads.
  double split = 0;        ///< To run the join kernel.
  double partial_byte = 0;
};

struct Policy {
  std::span<const TimedTile> tiles;
  Costs costs;
  bool splits_k = true;  ///< Without being told to by a tuning.
};

/// The most tiles that a policy has.
inline constexpr int max_tiles = 14;

extern const Policy tensor_core_policy;
extern const Policy float32_policy;     ///< For `fma` steps in float32.
extern const Policy wide_sum_policy;    ///< For float64 and integers.
extern const Policy group_step_policy;  ///< For the group step in ordinary arithmetic.
extern const Policy opencl_policy;      ///< One small tile for every type, which compiles quickly.

}  // namespace treefold::gpu::matmul
