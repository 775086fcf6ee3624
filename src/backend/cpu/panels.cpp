#include "backend/cpu/panels.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace treefold::cpu {
namespace {

/// Positions that are transposed at once, by way of a small buffer.
constexpr std::int64_t band = chunk;
constexpr std::int64_t widest_run = 8 * cache_line;
constexpr std::int64_t band_bytes = band * widest_run;

/// The main operand alone, with the reduced axes up to `last` as kept ones.
plan::Layout slabs_as_rows(const plan::Layout& layout, int last) {
  const plan::Operand& main = layout.operands[layout.main];
  plan::Layout slabs{.operands = {{.offset = main.offset}}};
  plan::Operand& operand = slabs.operands[0];
  if (layout.rows > 1) {
    slabs.kept = layout.kept;
    operand.kept_strides = main.kept_strides;
  }
  for (int axis = 0; axis < layout.reduced.size(); ++axis) {
    (axis <= last ? slabs.kept : slabs.reduced).push_back(layout.reduced[axis]);
    (axis <= last ? operand.kept_strides : operand.reduced_strides)
        .push_back(main.reduced_strides[axis]);
  }
  slabs.length = element_count(slabs.reduced);
  return slabs;
}

}  // namespace

int densest_axis(const Dims& strides) { return plan::densest_axis(strides); }

std::optional<Panels> Panels::plan(const plan::Layout& layout, DType type,
                                   const InstructionSet& isa, std::int64_t tile_elements,
                                   std::int64_t shortest_piece, std::int64_t buffer_bytes) {
  const int dense = densest_axis(layout.operands[layout.main].reduced_strides);
  const bool is_window = layout.length != element_count(layout.reduced);
  if (dense == layout.reduced.size() - 1 || is_window) return std::nullopt;
  const plan::Layout slabs = slabs_as_rows(layout, dense);
  const std::int64_t size = size_of(type);
  const std::int64_t run = layout.reduced[dense];
  if (std::min(run, 4 * cache_line / size) * slabs.length <= tile_elements) return std::nullopt;

  Panels panels(Access(slabs, 0, type, isa), isa.copy(size_of(type)));
  panels.slab_ = slabs.length;
  panels.slabs_ = layout.length / slabs.length;
  panels.piece_ = std::max<std::int64_t>(shortest_piece, 1024);
  if (panels.piece_ >= layout.length) return std::nullopt;
  panels.overhang_ = panels.piece_ - std::gcd(panels.slab_, panels.piece_);
  panels.stretch_ = panels.is_packed() ? panels.slab_ : 16 * panels.piece_;
  const std::int64_t fitting = floor_pow2(buffer_bytes / panels.line_bytes());
  panels.group_ =
      std::min(panels.slabs_, std::clamp(fitting, cache_line / size, widest_run / size));
  // Short slabs of a short axis stay together, or a part would be too small.
  if (!panels.is_packed() && run < panels.group_) panels.group_ = run;
  return panels;
}

// Short slabs lie end to end, in the order of their positions. Other lines are padded so that they
// do not compete for cache sets.
std::int64_t Panels::line_bytes() const {
  if (is_packed()) return slab_ * access_.size();
  return round_up((piece_ + overhang_ + chunk) * access_.size(), 2 * cache_line) + cache_line;
}

std::int64_t Panels::buffer_bytes() const {
  return band_bytes + (group_ + 1) * line_bytes() + (overhang_ + chunk) * access_.size();
}

void Panels::for_each_piece(std::byte* base, std::int64_t row, std::int64_t part, std::byte* buffer,
                            const Visit& visit) const {
  const std::int64_t size = access_.size();
  const std::int64_t line = line_bytes();
  std::byte* const panel = buffer + band_bytes;
  const std::int64_t stretches = ceil_div(slab_, stretch_);
  const std::int64_t first_slab = part / stretches * group_;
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
  const std::int64_t begin = part % stretches * stretch_;
  const std::int64_t end = std::min(slab_, begin + stretch_);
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

/// Memory is first copied as it lies, since a transpose reads each cache line several times and
/// lines at a large stride evict one another.
void Panels::transpose(std::byte* base, Range slabs, Range columns, std::byte* staging,
                       std::byte* to) const {
  const std::int64_t size = access_.size();
  Prefetcher prefetcher;
  for (std::int64_t done = 0; done < slabs.count; done += group_) {
    const Range some{slabs.first + done, std::min(group_, slabs.count - done)};
    const bool is_narrow = some.count * size < cache_line;
    const std::int64_t step = is_narrow ? 32 * band : band;
    const Strip staged{staging, round_up(some.count, chunk) * size, false};
    for (std::int64_t first = columns.first; first < columns.end(); first += step) {
      const Range positions{first, std::min(step, columns.end() - first)};
      std::byte* target = to + done * line_bytes() + (first - columns.first) * size;
      if (!is_narrow) access_.gather(base, {some, positions, false}, staged, prefetcher);
      prefetcher.clear();
      access_.prefetch(base, {some, {positions.end(), std::min(step, slab_ - positions.end())}},
                       prefetcher);
      prefetcher.allow(Prefetcher::whole, some.count * positions.count);
      if (is_narrow) {
        access_.gather(base, {some, positions, true}, {target, line_bytes(), false}, prefetcher);
      } else {
        copy_(target, staging, {positions.count, size, staged.line},
              {some.count, line_bytes(), size}, prefetcher);
      }
      prefetcher.flush();
    }
  }
}

}  // namespace treefold::cpu
