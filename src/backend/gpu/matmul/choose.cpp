#include "backend/gpu/matmul/choose.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/gpu/matmul/source.hpp"
#include "core/integers.hpp"

namespace treefold::gpu::matmul {
namespace {

using graph::MatmulTask;

/// A tile whose estimate is this many times the best is not offered to the tuner.
constexpr double hopeless_ratio = 2;

double real(std::int64_t count) { return static_cast<double>(count); }

/// The nanoseconds that the busiest compute unit works.
double unit_time(const MatmulTask& task, const Tiling& tiling, const TimedTile& timed,
                 const Costs& costs, int compute_units) {
  const Tile& tile = tiling.tile;
  const std::int64_t tiles = tiling.items * tile.cluster();
  const double of_block = real(ceil_div(tiles, tiling.blocks));
  const double of_unit =
      real(ceil_div(tiles, std::min<std::int64_t>(tiling.blocks, compute_units)));
  const std::int64_t joins = ceil_div(tiling.item_terms, tiling.chain_length) - 1;
  const std::int64_t stored_nodes = joins >> (tile.held_levels() + tile.shared_levels);
  const std::int64_t terms = round_up(tiling.item_terms, tile.uses_tensor_cores() ? 1 : tile.k);

  const double multiplying =
      real(terms) * std::max(of_unit * timed.term, of_block * timed.least_term);
  const bool runs_pairs = tile.uses_tensor_cores() && tile.held_levels() > 0;
  const double starting = costs.item + real(runs_pairs ? joins / 2 : joins) * costs.chain;
  const double joining = real(joins) * costs.join + real(stored_nodes) * costs.stored_node;
  const double storing = real(std::min<std::int64_t>(tile.m, task.m)) * costs.result;
  return multiplying + of_block * starting + of_unit * tile.n * (tile.m * joining + storing);
}

/// The units, the memory and the L2 cache work at once, so the time is about that of the slowest.
/// The cube root of the sum of cubes is that, and somewhat more where two of them are close.
double estimate(const MatmulTask& task, const Tiling& tiling, const TimedTile& timed,
                const Costs& costs, int compute_units) {
  const Tile& tile = tiling.tile;
  const double input_size = size_of(task.a.type);
  const double memory_bytes =
      real(element_count(task.batch)) * (real(task.m + task.n) * real(task.k) * input_size +
                                         real(task.m * task.n) * size_of(task.result.type));
  const double cache_bytes = real(tiling.items) * real(tiling.item_terms) * input_size *
                             (tile.m * tile.cluster_m + tile.n * tile.cluster_n);
  double cubes = 0;
  for (const double time : {unit_time(task, tiling, timed, costs, compute_units),
                            memory_bytes * costs.memory_byte, cache_bytes * costs.cache_byte}) {
    cubes += time * time * time;
  }
  const double partial_bytes = real(tiling.splits * tiling.split_bytes);
  return std::cbrt(cubes) + (tiling.splits > 1 ? costs.split : 0) +
         partial_bytes * costs.partial_byte;
}

struct Candidate {
  Tiling tiling{};
  double time = std::numeric_limits<double>::infinity();
};

Candidate best_splits(const MatmulTask& task, const TimedTile& timed, const Policy& policy,
                      int compute_units) {
  Candidate best;
  for (int splits = 1; splits <= (policy.splits_k ? max_splits : 1); splits *= 2) {
    const Tiling tiling = make_tiling(task, timed.tile, splits, compute_units);
    const double time = estimate(task, tiling, timed, policy.costs, compute_units);
    if (time < best.time) best = {tiling, time};
    if (tiling.split_chains == 1) break;
  }
  return best;
}

}  // namespace

std::optional<Tiling> choose_tiling(const MatmulTask& task, const Policy& policy,
                                    const backend::TuningConfig& config, int compute_units) {
  if (config.tile > std::ssize(policy.tiles)) return std::nullopt;
  Candidate best;
  for (const TimedTile& timed : policy.tiles) {
    const Candidate candidate = best_splits(task, timed, policy, compute_units);
    if (candidate.time < best.time) best = candidate;
  }
  if (config.tile > 0) {
    const Candidate named = best_splits(task, policy.tiles[config.tile - 1], policy, compute_units);
    if (named.time > hopeless_ratio * best.time) return std::nullopt;
    best = named;
  }
  if (config.oversubscribe == 0) return best.tiling;
  const std::int64_t tiles = best.tiling.items / best.tiling.splits * best.tiling.tile.cluster();
  const std::int64_t splits = ceil_div(std::int64_t{config.oversubscribe} * compute_units, tiles);
  return make_tiling(task, best.tiling.tile, splits, compute_units);
}

}  // namespace treefold::gpu::matmul
