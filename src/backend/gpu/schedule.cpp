#include "backend/gpu/schedule.hpp"

#include <fmt/core.h>

namespace treefold::gpu {

bool Schedule::spans_lines(const graph::Layout& layout) const {
  const std::int64_t line = layout.reduced.back();
  if (!is_gathered()) return straddles(layout) && depth > line;
  // A gather that kept to such lines would have too few loads in flight.
  return line < (shape == Shape::Skewed ? 8 : 16) && line < stretch_of(layout);
}

Dims Schedule::patches(const graph::Layout& layout) const {
  Dims counts = layout.kept;
  counts.back() = ceil_div(counts.back(), std::int64_t{width} * patch.width);
  counts[patch.axis] = ceil_div(counts[patch.axis], patch.height);
  return counts;
}

std::array<std::int64_t, 4> Schedule::piece_digits(const graph::Layout& layout) const {
  const std::int64_t stretch = stretch_of(layout);
  const std::int64_t after = ceil_div(stretch, piece_positions());
  if (shape == Shape::Skewed) return {ceil_div(layout.length / stretch, teams), after, 1, 1};
  if (shape != Shape::Transposed) return {1, 1, 1, 1};
  const std::int64_t leading = layout.reduced[leading_axis(layout)];
  const std::int64_t inner = inner_stretch_of(layout);
  const std::int64_t parts = inner % piece_positions() == 0 ? stretch / inner : 1;
  return {leading, parts, after / parts, pieces / leading / after};
}

std::int64_t Schedule::inner_work(const graph::Layout& layout) const {
  if (shape == Shape::Transposed) return rows_follow(layout, width) ? groups(layout) : 1;
  return shape == Shape::Columns ? team_blocks(layout) : pieces;
}

std::int64_t Schedule::blocks(const graph::Layout& layout) const {
  if (shape == Shape::Transposed) return ceil_div(groups(layout) * pieces, teams);
  if (shape == Shape::Skewed) {
    const std::array digits = piece_digits(layout);
    return groups(layout) * digits[0] * digits[1];
  }
  return team_blocks(layout) * pieces * cluster;
}

std::string to_string(const Schedule& s) {
  constexpr std::array names{"rows",           "short-rows", "staged-rows", "columns",
                             "narrow-columns", "transposed", "gathered",    "skewed"};
  const std::string patch =
      s.patch.height > 1 ? fmt::format(" patch={}x{}", s.patch.width, s.patch.height) : "";
  return fmt::format(
      "{} pack={}x{} loads={} lanes={} steps={} workers={} teams={} cluster={} pieces={}{}",
      names[static_cast<int>(s.shape)], s.width, s.depth, s.loads, s.lanes, s.steps, s.workers,
      s.teams, s.cluster, s.pieces, patch);
}

}  // namespace treefold::gpu
