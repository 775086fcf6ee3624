#include "backend/cpu/layout/input_transpose.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "backend/cpu/schedule/policy.hpp"
#include "backend/cpu/schedule/split_points.hpp"

namespace treefold::cpu {
namespace {

constexpr std::int64_t widest_run = panel_policy.band_bytes / packet;

/// The reduced axis, other than the last, that tiles would have to cross to follow memory.
std::optional<int> axis_to_cross(const graph::FoldTask& task) {
  const graph::Layout& layout = task.layout;
  Dims strides = layout.operands[layout.main].reduced_strides;
  strides.back() = 0;
  int dense = graph::densest_axis(strides);
  if (strides[dense] == 0) return std::nullopt;
  // A short axis fills no cache line, whose rest may belong to an earlier one.
  for (int axis = dense - 1; axis >= 0; --axis) {
    if (strides[axis] != 0 && std::abs(strides[axis]) < cache_line) dense = axis;
  }
  if (layout.kind != graph::LayoutClass::Transposed) {
    const std::int64_t span = contiguous_bytes(task, 0);
    if (span >= cache_line || contiguous_bytes(task, dense + 1) < panel_policy.min_gain * span) {
      return std::nullopt;
    }
  }
  // One tile may hold enough slabs to use whole cache lines.
  const std::int64_t slabs = std::min(
      layout.reduced[dense], ceil_div(panel_policy.plain_run_bytes, std::abs(strides[dense])));
  return slabs * layout.positions_after(dense) > panel_policy.plain_tile ? std::optional(dense)
                                                                         : std::nullopt;
}

}  // namespace

graph::Layout slabs_as_rows(const graph::Layout& layout, int last) {
  const graph::Operand& main = layout.operands[layout.main];
  graph::Layout slabs{.operands = {{.offset = main.offset}}};
  graph::Operand& operand = slabs.operands[0];
  if (layout.rows > 1) {
    slabs.kept = layout.kept;
    operand.kept_strides = main.kept_strides;
  }
  for (int axis = 0; axis < layout.reduced.size(); ++axis) {
    (axis <= last ? slabs.kept : slabs.reduced).push_back(layout.reduced[axis]);
    (axis <= last ? operand.kept_strides : operand.reduced_strides)
        .push_back(main.reduced_strides[axis]);
  }
  slabs.rows = element_count(slabs.kept);
  slabs.length = element_count(slabs.reduced);
  return slabs;
}

std::optional<InputTranspose> InputTranspose::plan(const graph::FoldTask& task,
                                                   const InstructionSet& isa,
                                                   std::int64_t shortest_piece,
                                                   std::int64_t buffer_bytes) {
  const auto& [graph, layout] = task;
  if (layout.is_window() || layout.reduced.size() == 1) return std::nullopt;
  const std::optional<int> dense = axis_to_cross(task);
  if (!dense) return std::nullopt;
  const graph::Layout slabs = slabs_as_rows(layout, *dense);
  const DType type = graph.operand_type(layout.main);
  const std::int64_t run = layout.reduced[*dense];
  const std::int64_t stride = std::abs(slabs.operands[0].kept_strides.back());

  InputTranspose result(Access(slabs, 0, type, isa), isa.copy(size_of(type)));
  result.slab_ = slabs.length;
  result.slabs_ = layout.length / slabs.length;
  result.all_slabs_ = slabs.rows;
  const std::int64_t usual =
      slabs.length < panel_policy.short_slab
          ? buffer_bytes / panel_policy.pieces_per_buffer / size_of(type)
          : std::min(slabs.length / panel_policy.pieces_per_slab,
                     buffer_bytes / panel_policy.panels_per_buffer / (run * stride));
  result.piece_ =
      std::max(shortest_piece,
               std::clamp(floor_pow2(std::min(usual, layout.length / panel_policy.min_row_pieces)),
                          panel_policy.min_piece, panel_policy.max_piece));
  if (result.piece_ >= layout.length) return std::nullopt;
  result.overhang_ = result.piece_ - std::gcd(result.slab_, result.piece_);
  result.part_columns_ =
      result.is_packed() ? result.slab_ : panel_policy.pieces_per_part * result.piece_;
  const std::int64_t fitting = floor_pow2(buffer_bytes / result.line_bytes());
  const std::int64_t widest = result.is_packed() ? fitting : widest_run / size_of(type);
  result.group_ =
      std::min(result.slabs_, std::max(ceil_div(cache_line, stride),
                                       std::min({fitting, widest, panel_policy.max_panel_slabs})));
  // Short slabs of a short axis stay together, or a part would be too small.
  if (!result.is_packed() && run < result.group_) result.group_ = run;
  return result;
}

// Short slabs lie end to end, in the order of their positions. Other lines are padded so that they
// do not compete for cache sets.
std::int64_t InputTranspose::line_bytes() const {
  if (is_packed()) return slab_ * access_.size();
  return round_up((piece_ + overhang_ + packet) * access_.size(), 2 * cache_line) + cache_line;
}

std::int64_t InputTranspose::buffer_bytes() const {
  return panel_policy.band_bytes + (group_ + 1) * line_bytes() +
         (overhang_ + packet) * access_.size();
}

void InputTranspose::for_each_piece(std::byte* base, std::int64_t row, std::int64_t part,
                                    std::byte* buffer, const Visit& visit) const {
  const std::int64_t size = access_.size();
  const std::int64_t line = line_bytes();
  std::byte* const panel = buffer + panel_policy.band_bytes;
  const std::int64_t parts_per_slab = ceil_div(slab_, part_columns_);
  const std::int64_t first_slab = part / parts_per_slab * group_;
  const std::int64_t count = std::min(group_, slabs_ - first_slab);

  // Column c of line l is the position (first_slab + l) * slab_ + c, even past the slab's end.
  const auto load = [&](Range lines, Range columns, std::byte* to) {
    const std::int64_t first = first_slab + lines.first;
    transpose(base, {row * slabs_ + first, std::min(lines.count, slabs_ - first)}, columns, buffer,
              to);
  };
  const auto visit_pieces = [&](Range columns) {
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t first = (first_slab + i) * slab_ + columns.first;
      for (std::int64_t at = (first + piece_ - 1) & -piece_; at < first + columns.count;
           at += piece_) {
        visit(at / piece_, panel + i * line + (at - first) * size);
      }
    }
  };

  if (is_packed()) {
    load({0, count}, {0, slab_}, panel);
    load({count, ceil_div(overhang_, slab_)}, {0, slab_}, panel + count * line);
    return visit_pieces({0, slab_});
  }
  // The panel slides along the slabs a piece at a time, and each overhang becomes the next start.
  const std::int64_t begin = part % parts_per_slab * part_columns_;
  const std::int64_t end = std::min(slab_, begin + part_columns_);
  for (std::int64_t first = begin, loaded = begin; first < end; first += piece_) {
    const std::int64_t width = std::min(piece_, end - first);
    for (std::int64_t i = 0; i < count; ++i) {
      std::memcpy(panel + i * line, panel + i * line + piece_ * size, (loaded - first) * size);
    }
    const std::int64_t wanted = first + width + overhang_;
    const std::int64_t wrap = std::clamp(slab_, loaded, wanted);
    load({0, count}, {loaded, wrap - loaded}, panel + (loaded - first) * size);
    load({1, count}, {wrap - slab_, wanted - wrap}, panel + (wrap - first) * size);
    loaded = wanted;
    visit_pieces({first, width});
  }
}

/// A transpose reads each cache line several times, and lines that are a large power of two apart
/// would evict one another meanwhile. So those are first copied as they lie, to a bounce buffer. So
/// is a source with one element in every few, which that copy packs in vectors.
void InputTranspose::transpose(std::byte* base, Range slabs, Range columns,
                               std::byte* bounce_buffer, std::byte* to) const {
  const std::int64_t size = access_.size();
  const std::int64_t height = std::min(group_, widest_run / size);
  Prefetcher prefetcher;
  for (std::int64_t done = 0; done < slabs.count; done += height) {
    const Range some{slabs.first + done, std::min(height, slabs.count - done)};
    const TileView bounce{bounce_buffer, round_up(some.count, packet) * size, false};
    const bool collides = access_.has_dense_lines(false) &&
                          access_.reduced().last().stride % panel_policy.colliding_stride == 0;
    const std::int64_t stride = access_.kept().last().stride;
    const bool alternates = stride > size && stride <= panel_policy.max_picked_stride * size;
    const bool bounces = (collides || alternates) && some.count * size >= cache_line;
    const std::int64_t step =
        floor_pow2(panel_policy.band_bytes / (bounces ? bounce.line : some.count * size / 2 + 1));
    for (std::int64_t first = columns.first; first < columns.end(); first += step) {
      const Range positions{first, std::min(step, columns.end() - first)};
      std::byte* target = to + done * line_bytes() + (first - columns.first) * size;
      const Tile next = positions.end() < slab_
                            ? Tile{some, {positions.end(), std::min(step, slab_ - positions.end())}}
                            : Tile{{some.end(), std::min(height, all_slabs_ - some.end())},
                                   {0, std::min(step, slab_)}};
      prefetcher.clear();
      access_.prefetch(base, next, prefetcher);
      prefetcher.allow(Prefetcher::whole, some.count * positions.count * (bounces ? 2 : 1));
      if (bounces) {
        access_.gather(base, {some, positions, false}, bounce, prefetcher);
        copy_(target, bounce_buffer, {positions.count, size, bounce.line},
              {some.count, line_bytes(), size}, prefetcher);
      } else {
        access_.gather(base, {some, positions, true}, {target, line_bytes(), false}, prefetcher);
      }
      prefetcher.flush();
    }
  }
}

}  // namespace treefold::cpu
