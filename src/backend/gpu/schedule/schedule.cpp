#include "backend/gpu/schedule/schedule.hpp"

#include <fmt/core.h>

#include "backend/gpu/schedule/policy.hpp"

namespace treefold::gpu {

bool Schedule::spans_lines(const graph::Layout& layout) const {
  const std::int64_t line = layout.reduced.back();
  if (!is_gathered()) return straddles(layout) && depth > line;
  // A gather that kept to such lines would have too few loads in flight.
  return line < (mapping == Mapping::Skewed ? staging_policy.short_skewed_line
                                            : staging_policy.short_line) &&
         line < slab_of(layout);
}

Dims Schedule::tiles(const graph::Layout& layout) const {
  Dims counts = layout.kept;
  counts.back() = ceil_div(counts.back(), std::int64_t{width} * tile.width);
  counts[tile.axis] = ceil_div(counts[tile.axis], tile.height);
  return counts;
}

std::array<std::int64_t, 4> Schedule::piece_digits(const graph::Layout& layout) const {
  const std::int64_t slab = slab_of(layout);
  const std::int64_t after = ceil_div(slab, piece_positions());
  if (mapping == Mapping::Skewed) {
    return {ceil_div(layout.length / slab, groups_per_block), after, 1, 1};
  }
  if (mapping != Mapping::Transposed) return {1, 1, 1, 1};
  const std::int64_t leading = layout.reduced[leading_axis(layout)];
  const std::int64_t inner = inner_slab_of(layout);
  const std::int64_t parts = inner % piece_positions() == 0 ? slab / inner : 1;
  return {leading, parts, after / parts, pieces / leading / after};
}

std::int64_t Schedule::inner_work(const graph::Layout& layout) const {
  if (mapping == Mapping::Transposed) return rows_follow(layout, width) ? groups(layout) : 1;
  return mapping == Mapping::Columns ? group_blocks(layout) : pieces;
}

std::int64_t Schedule::blocks(const graph::Layout& layout) const {
  if (mapping == Mapping::Transposed) return ceil_div(groups(layout) * pieces, groups_per_block);
  if (mapping == Mapping::Skewed) {
    const std::array digits = piece_digits(layout);
    return groups(layout) * digits[0] * digits[1];
  }
  return group_blocks(layout) * pieces * cluster;
}

std::string to_string(const Schedule& s) {
  constexpr std::array names{"rows",           "short-rows", "staged-rows", "columns",
                             "narrow-columns", "transposed", "gathered",    "skewed"};
  const std::string tile =
      s.tile.height > 1 ? fmt::format(" tile={}x{}", s.tile.width, s.tile.height) : "";
  return fmt::format(
      "{} pack={}x{} loads={} lanes={} steps={} workers={} groups={} cluster={} pieces={}{}",
      names[static_cast<int>(s.mapping)], s.width, s.depth, s.loads, s.lanes, s.steps, s.workers,
      s.groups_per_block, s.cluster, s.pieces, tile);
}

}  // namespace treefold::gpu
