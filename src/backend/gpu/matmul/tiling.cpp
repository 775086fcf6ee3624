#include "backend/gpu/matmul/tiling.hpp"

#include <algorithm>

#include "backend/gpu/matmul/source.hpp"
#include "core/integers.hpp"

namespace treefold::gpu::matmul {
namespace {

/// No order changes an integer sum, so its chains only have to be short enough to split.
constexpr std::int64_t integer_chain_length = 1024;

/// Room for aligning the parts of the workspace.
constexpr std::int64_t padding_bytes = 4 << 10;

}  // namespace

Tiling make_tiling(const graph::MatmulTask& task, const Tile& tile, std::int64_t wanted_splits,
                   int compute_units) {
  const std::int64_t k = std::max<std::int64_t>(task.k, 1);
  const std::int64_t block = is_float(task.accumulator) ? task.block : integer_chain_length;
  const std::int64_t matrices = element_count(task.batch);
  const int sum_bytes = size_of(task.accumulator);
  Tiling tiling{.tile = tile,
                .chain_length = std::min(block, k),
                .tile_rows = ceil_div(task.m, std::int64_t{tile.m} * tile.cluster_m),
                .tile_columns = ceil_div(task.n, std::int64_t{tile.n} * tile.cluster_n)};

  const std::int64_t chains = ceil_div(k, tiling.chain_length);
  const std::int64_t split_bytes =
      element_count({matrices, task.m, round_up(task.n, 4), sum_bytes});
  const std::int64_t most_splits =
      std::clamp<std::int64_t>(max_workspace_bytes / 2 / split_bytes, 1, max_splits);
  tiling.split_chains = ceil_pow2(ceil_div(chains, std::min(wanted_splits, most_splits)));
  tiling.item_terms = std::min(tiling.split_chains * tiling.chain_length, k);
  tiling.splits = ceil_div(chains, tiling.split_chains);
  tiling.split_bytes = tiling.splits > 1 ? split_bytes : 0;
  tiling.items = matrices * tiling.tile_rows * tiling.tile_columns * tiling.splits;

  // A deep tree leaves room for fewer blocks than the device could run.
  tiling.stored_levels =
      std::max(ceil_log2(tiling.split_chains) - tile.held_levels() - tile.shared_levels, 0);
  const std::int64_t block_bytes =
      std::int64_t{tiling.stored_levels} * tile.workers() * tile.sums() * sum_bytes;
  const std::int64_t room =
      max_workspace_bytes - padding_bytes - tiling.splits * tiling.split_bytes;
  // A cluster lies within one group of units, so large ones leave some units of each group idle.
  if (tile.cluster() > 2) compute_units -= compute_units / 8;
  std::int64_t most_blocks = std::min(std::int64_t{compute_units} * tile.resident,
                                      room / std::max<std::int64_t>(block_bytes, 1));
  // All blocks have equal work, so a unit with one more than the others would keep them waiting.
  if (most_blocks > compute_units) most_blocks -= most_blocks % compute_units;
  tiling.blocks =
      std::clamp<std::int64_t>(most_blocks / tile.cluster(), 1, tiling.items) * tile.cluster();
  tiling.node_bytes = tiling.blocks * block_bytes;
  return tiling;
}

}  // namespace treefold::gpu::matmul
