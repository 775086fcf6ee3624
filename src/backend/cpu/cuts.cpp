#include "backend/cpu/cuts.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "backend/cpu/access.hpp"
#include "backend/cpu/host.hpp"
#include "backend/cpu/tile_shape.hpp"

namespace treefold::cpu {
namespace {

/// The longest cut of each axis that has one, from the last axis on.
std::vector<Cut> cuts_of(const graph::FoldTask& task) {
  const bool any_length = task.graph.is_associative();
  std::vector<Cut> cuts;
  std::int64_t subtree = 1;
  for (int axis = task.layout.reduced.size() - 1; axis >= 0; --axis) {
    const std::int64_t whole = task.layout.reduced[axis];
    const std::int64_t length = any_length ? whole : whole & -whole;
    subtree *= length;
    cuts.push_back({axis, length, subtree});
    if (length < whole) break;
  }
  return cuts;
}

}  // namespace

std::int64_t span_of_tiles(const graph::FoldTask& task, int first, std::int64_t tile_elements) {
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

  std::int64_t span = size_of(graph.operand_type(layout.main));
  std::int64_t rows = 1;
  // Memory hardly notices a gap of a few cache lines, unless other tiles come back to read them.
  std::int64_t gap = 3 * cache_line;
  for (const Axis& axis : axes) {
    if (axis.stride == 0 || axis.length == 1) continue;
    if (span >= long_span || axis.stride > span + gap) break;
    const std::int64_t room = axis.later == 0 ? axis.length : tile_elements / rows / axis.later;
    span += (std::clamp<std::int64_t>(room, 1, axis.length) - 1) * axis.stride;
    if (room < axis.length) gap = 0;
    if (axis.later == 0) rows *= axis.length;
  }
  return std::min(span, long_span);
}

std::int64_t span_of_transposing_tiles(graph::FoldTask task) {
  graph::Layout& layout = task.layout;
  // Each tile must take a good part of a cache line from the densest axis.
  if (layout.positions_after(layout.densest_reduced_axis()) > 320) return 0;
  layout.kept = Dims::filled(layout.kept.size(), 1);  // They have one row.
  return span_of_tiles(task, 0,
                       transposed_span_bytes / size_of(task.graph.operand_type(layout.main)));
}

std::optional<Cut> cut_for_memory(const graph::FoldTask& task, std::int64_t shortest) {
  const graph::Layout& layout = task.layout;
  const bool is_transposed = layout.kind == graph::LayoutClass::Transposed;
  const int dense = layout.densest_reduced_axis();
  std::int64_t longest = is_transposed ? 0 : 2 * span_of_tiles(task, 0);
  std::optional<Cut> best;
  for (const Cut& cut : cuts_of(task)) {
    if (cut.axis <= (is_transposed ? dense : 0)) break;
    const std::int64_t span = span_of_tiles(task, cut.axis);
    if (cut.subtree < shortest || span < longest) continue;
    best = cut;
    longest = span;
  }
  return best;
}

std::optional<Cut> cut_for_stream(const graph::FoldTask& task, std::int64_t shortest) {
  const graph::Layout& layout = task.layout;
  const graph::Operand& main = layout.operands[layout.main];
  const std::int64_t size = size_of(task.graph.operand_type(layout.main));
  const std::int64_t run = layout.reduced.back() * size;
  const bool take_turns = main.reduced_strides.back() == size && main.kept_strides.back() == run &&
                          layout.kept.back() * run >= 64 << 10;
  if (!prefers_one_stream() || !take_turns || run < long_span || run >= 512 << 10) return {};
  const Cut cut = cuts_of(task).front();
  return cut.subtree >= shortest ? std::optional(cut) : std::nullopt;
}

Cut longest_cut(const graph::FoldTask& task, std::int64_t longest) {
  const std::vector<Cut> cuts = cuts_of(task);
  const auto too_long = [&](const Cut& cut) { return cut.subtree > longest; };
  const auto found = std::ranges::find_if(cuts, too_long);
  if (found == cuts.end()) return cuts.back();
  const std::int64_t inner = found->subtree / found->length;
  const std::int64_t length = std::min(floor_pow2(longest / inner), found->length & -found->length);
  return {found->axis, length, length * inner};
}

}  // namespace treefold::cpu
