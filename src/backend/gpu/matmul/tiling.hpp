// How a product is cut into items of work, and what that needs of the workspace.
#pragma once

#include <cstdint>

#include "backend/gpu/matmul/tile.hpp"
#include "graph/matmul_task.hpp"

namespace treefold::gpu::matmul {

/// The most workspace that a product takes, beside packed operands.
inline constexpr std::int64_t max_workspace_bytes = 64 << 20;

/// kernels/items.cl explains the terms.
struct Tiling {
  Tile tile;
  std::int64_t chain_length = 0;
  std::int64_t split_chains = 1;  ///< The chains of an item: a power of two, so a subtree.
  std::int64_t item_terms = 0;    ///< Their terms. The last split may have fewer.
  std::int64_t splits = 1;
  std::int64_t tile_rows = 0;  ///< Counted in the tiles of whole clusters.
  std::int64_t tile_columns = 0;
  std::int64_t items = 0;
  std::int64_t blocks = 0;
  int stored_levels = 0;
  std::int64_t split_bytes = 0;  ///< The partial sums of one split, or 0 if k is not split.
  std::int64_t node_bytes = 0;   ///< The stored levels of all blocks.
};

/// Cuts k into at most `wanted_splits` splits: fewer if the chains or the workspace run out.
Tiling make_tiling(const graph::MatmulTask& task, const Tile& tile, std::int64_t wanted_splits,
                   int compute_units);

}  // namespace treefold::gpu::matmul
