#include "backend/cpu/schedule/split_points.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "backend/cpu/layout/access.hpp"
#include "backend/cpu/platform/host.hpp"
#include "backend/cpu/schedule/policy.hpp"

namespace treefold::cpu {
namespace {

/// The longest subtree that each axis allows, from the last axis on. Unless the folds are
/// associative, its length along the axis is the largest power of two that divides the axis, and it
/// reaches into an earlier axis only if it has all of this one.
std::vector<SplitPoint> split_points_of(const graph::FoldTask& task) {
  const bool any_length = task.graph.is_associative();
  std::vector<SplitPoint> points;
  std::int64_t subtree = 1;
  for (int axis = task.layout.reduced.size() - 1; axis >= 0; --axis) {
    const std::int64_t whole = task.layout.reduced[axis];
    const std::int64_t length = any_length ? whole : whole & -whole;
    subtree *= length;
    points.push_back({axis, length, subtree});
    if (length < whole) break;
  }
  return points;
}

}  // namespace

std::int64_t contiguous_bytes(const graph::FoldTask& task, int first, std::int64_t tile_elements) {
  struct Axis {
    std::int64_t length;
    std::int64_t stride;
    std::int64_t later;  ///< The positions that one index spans, or 0 if the axis is not ordered.
  };
  const auto& [graph, layout] = task;
  const graph::Operand& main = layout.operands[layout.main];
  std::vector<Axis> axes;
  for (int axis = 0; axis < layout.kept.size(); ++axis) {
    axes.push_back({layout.kept[axis], main.kept_strides[axis], 0});
  }
  std::int64_t later = 1;
  for (int axis = layout.reduced.size() - 1; axis >= 0; --axis) {
    axes.push_back(
        {layout.reduced[axis], std::abs(main.reduced_strides[axis]), axis < first ? 0 : later});
    later *= layout.reduced[axis];
  }
  std::ranges::sort(axes, {}, &Axis::stride);

  // Grow a run from the densest axis outwards, as far as a tile has room and no large gap comes.
  std::int64_t run = size_of(graph.operand_type(layout.main));
  std::int64_t rows = 1;
  std::int64_t gap = locality_policy.harmless_gap_bytes;
  for (const Axis& axis : axes) {
    if (axis.stride == 0 || axis.length == 1) continue;
    if (run >= long_run_bytes || axis.stride > run + gap) break;
    const std::int64_t room = axis.later == 0 ? axis.length : tile_elements / rows / axis.later;
    run += (std::clamp<std::int64_t>(room, 1, axis.length) - 1) * axis.stride;
    if (room < axis.length) gap = 0;
    if (axis.later == 0) rows *= axis.length;
  }
  return std::min(run, long_run_bytes);
}

std::int64_t contiguous_bytes_when_transposing(graph::FoldTask task) {
  graph::Layout& layout = task.layout;
  // Each tile must take a good part of a cache line from the densest axis.
  if (layout.positions_after(layout.densest_reduced_axis()) > locality_policy.max_transposed_slab)
    return 0;
  layout.kept = Dims::filled(layout.kept.size(), 1);  // They have one row.
  return contiguous_bytes(
      task, 0, transposed_prefetch_bytes / size_of(task.graph.operand_type(layout.main)));
}

std::optional<SplitPoint> split_for_locality(const graph::FoldTask& task, std::int64_t shortest) {
  const graph::Layout& layout = task.layout;
  const bool is_transposed = layout.kind == graph::LayoutClass::Transposed;
  const int dense = layout.densest_reduced_axis();
  std::int64_t longest = is_transposed ? 0 : locality_policy.min_gain * contiguous_bytes(task, 0);
  std::optional<SplitPoint> best;
  for (const SplitPoint& point : split_points_of(task)) {
    if (point.axis <= (is_transposed ? dense : 0)) break;
    const std::int64_t run = contiguous_bytes(task, point.axis);
    if (point.subtree < shortest || run < longest) continue;
    best = point;
    longest = run;
  }
  return best;
}

std::optional<SplitPoint> split_for_one_stream(const graph::FoldTask& task, std::int64_t shortest) {
  const graph::Layout& layout = task.layout;
  const graph::Operand& main = layout.operands[layout.main];
  const std::int64_t size = size_of(task.graph.operand_type(layout.main));
  const std::int64_t line = layout.reduced.back() * size;
  const bool take_turns = main.reduced_strides.back() == size && main.kept_strides.back() == line &&
                          layout.kept.back() * line >= stream_policy.adjacent_bytes;
  if (!prefers_one_stream() || !take_turns || line < long_run_bytes ||
      line >= stream_policy.lone_run_bytes) {
    return {};
  }
  const SplitPoint point = split_points_of(task).front();
  return point.subtree >= shortest ? std::optional(point) : std::nullopt;
}

SplitPoint longest_split(const graph::FoldTask& task, std::int64_t longest) {
  const std::vector<SplitPoint> points = split_points_of(task);
  const auto too_long = [&](const SplitPoint& point) { return point.subtree > longest; };
  const auto found = std::ranges::find_if(points, too_long);
  if (found == points.end()) return points.back();
  const std::int64_t inner = found->subtree / found->length;
  const std::int64_t length = std::min(floor_pow2(longest / inner), found->length & -found->length);
  return {found->axis, length, length * inner};
}

}  // namespace treefold::cpu
