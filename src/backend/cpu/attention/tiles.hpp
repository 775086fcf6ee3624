// What the forward and backward passes do alike with tiles of queries.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "backend/cpu/attention/multiplier.hpp"
#include "backend/cpu/attention/visibility.hpp"
#include "backend/cpu/platform/pool.hpp"
#include "numerics/attention.hpp"

namespace treefold::cpu::attention {

inline constexpr std::int64_t block_keys = TF_ATTENTION_BLOCK;
inline constexpr std::int64_t segment_keys = TF_ATTENTION_SEGMENT;

using Queries = std::span<const Query>;

/// At most `most` of a range, after its first `skipped`.
inline Range piece_of(Range range, std::int64_t skipped, std::int64_t most) {
  return {range.first + skipped, std::min(most, range.count - skipped)};
}

inline Range overlap(Range a, Range b) {
  const std::int64_t first = std::max(a.first, b.first);
  return {first, std::max<std::int64_t>(std::min(a.end(), b.end()) - first, 0)};
}

std::int64_t tile_count(const Setup& setup);

/// The queries of a tile, in *cohorts*: those of one have the same first key. Blocks and groups are
/// counted from that key, so only they can share a matrix product.
class Tile {
 public:
  Tile(const Run& run, std::int64_t index);

  /// Empty after the last.
  Queries next_cohort();

 private:
  std::vector<Query> queries_;
  std::size_t done_ = 0;
};

/// From the first key that any of them sees to the last.
Range keys_seen(Queries queries);

bool may_hide(Queries queries, Range keys);

/// The matrix of a key's role that a query reads, from `key` on.
Matrix keys_of(const Run& run, Role role, const Query& query, std::int64_t key);

/// The query's own row in a matrix of a query's role.
Matrix row_of(const Run& run, Role role, const Query& query);

/// Calls `work(worker, i)` for each i below `count`, with a `Worker` on the thread's scratch
/// memory.
template <typename Worker, typename Work>
void for_each_item(const Run& run, std::int64_t count, Work work) {
  const graph::AttentionTask& task = run.setup.task;
  Scratch measured(size_of(task.accumulator()));
  [[maybe_unused]] const Worker without_memory(run, measured);
  parallel_for(count, run.setup.tiling.threads, [&](std::int64_t index) {
    Scratch scratch = measured.allocate(/*with_exponents=*/task.is_narrow());
    Worker worker(run, scratch);
    work(worker, index);
  });
}

/// The same with `work(worker, cohort)`, for each cohort of each tile.
template <typename Worker, typename Work>
void for_each_cohort(const Run& run, Work work) {
  for_each_item<Worker>(run, tile_count(run.setup), [&](Worker& worker, std::int64_t index) {
    Tile tile(run, index);
    for (Queries cohort = tile.next_cohort(); !cohort.empty(); cohort = tile.next_cohort()) {
      std::invoke(work, worker, cohort);
    }
  });
}

}  // namespace treefold::cpu::attention
