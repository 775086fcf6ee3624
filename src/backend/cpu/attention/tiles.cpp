#include "backend/cpu/attention/tiles.hpp"

#include <algorithm>

namespace treefold::cpu::attention {
namespace {

std::int64_t tiles_per_key_head(const Setup& setup) {
  return ceil_div(setup.task.group * setup.task.queries, setup.tiling.tile);
}

std::int64_t first_key(const Query& query) { return query.keys.first; }

}  // namespace

std::int64_t tile_count(const Setup& setup) {
  return setup.task.batch * setup.task.key_heads * tiles_per_key_head(setup);
}

/// A tile takes all heads of one query before the next query, since they see the same keys. Later
/// queries see more, so their tiles come first.
Tile::Tile(const Run& run, std::int64_t index) {
  const graph::AttentionTask& task = run.setup.task;
  const std::int64_t tiles = tiles_per_key_head(run.setup);
  const std::int64_t batch = index / tiles / task.key_heads;
  const std::int64_t first_head = index / tiles % task.key_heads * task.group;
  const std::int64_t first = (tiles - 1 - index % tiles) * run.setup.tiling.tile;
  const std::int64_t end = std::min(first + run.setup.tiling.tile, task.group * task.queries);
  queries_.reserve(end - first);
  for (std::int64_t row = first; row < end; ++row) {
    queries_.push_back(find_query(run, batch, first_head + row % task.group, row / task.group));
  }
  if (task[Role::Mask]) std::ranges::stable_sort(queries_, {}, first_key);
}

Queries Tile::next_cohort() {
  const Queries rest = Queries(queries_).subspan(done_);
  if (rest.empty()) return {};
  const auto end = std::ranges::upper_bound(rest, first_key(rest.front()), {}, first_key);
  done_ += end - rest.begin();
  return {rest.begin(), end};
}

Range keys_seen(Queries queries) {
  std::int64_t first = graph::max_attention_length;
  std::int64_t end = 0;
  for (const Query& query : queries) {
    if (query.keys.empty()) continue;
    first = std::min(first, query.keys.first);
    end = std::max(end, query.keys.end);
  }
  return end == 0 ? Range{} : Range{first, end - first};
}

bool may_hide(Queries queries, Range keys) {
  return std::ranges::any_of(queries, [&](const Query& query) { return query.may_hide(keys); });
}

Matrix keys_of(const Run& run, Role role, const Query& query, std::int64_t key) {
  return run.matrix(role, query.batch, query.head / run.setup.task.group).from(key);
}

Matrix row_of(const Run& run, Role role, const Query& query) {
  return run.matrix(role, query.batch, query.head).from(query.index);
}

}  // namespace treefold::cpu::attention
