#include "backend/cpu/layout/access.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <ranges>
#include <utility>

namespace treefold::cpu {

FlatAxes::FlatAxes(const Dims& lengths, const Dims& strides) {
  for (int i = 0; i < lengths.size(); ++i) {
    if (lengths[i] == 1) continue;
    if (!axes_.empty() && last().stride == lengths[i] * strides[i]) {
      axes_.back() = {last().length * lengths[i], strides[i]};
    } else {
      axes_.push_back({lengths[i], strides[i]});
    }
  }
  if (axes_.empty()) axes_.push_back({1, 0});
}

std::int64_t FlatAxes::distinct() const {
  std::int64_t count = 1;
  for (const auto& [length, stride] : axes_) count *= stride != 0 ? length : 1;
  return count;
}

FlatAxes::StridedRange FlatAxes::leading_of_many(Range range) const {
  StridedRange part{.count = 1};
  std::int64_t index = range.first;
  bool is_whole = true;  // Whether the part has all of each axis so far.
  for (const auto& [length, stride] : axes_ | std::views::reverse) {
    const std::int64_t first = index < length ? index : index % length;
    index = index < length ? 0 : index / length;
    part.offset += first * stride;
    if (!is_whole || part.rank == std::ssize(part.axes)) continue;
    const std::int64_t count = std::min(length - first, range.count);
    part.axes[part.rank++] = {count, stride};
    part.count *= count;
    is_whole = count == length && range.count >= 2 * length;
    if (is_whole) range.count /= length;
  }
  return part;
}

Access::Access(const graph::Layout& layout, int operand, DType type, const InstructionSet& isa)
    : size_(size_of(type)),
      offset_(layout.operands[operand].offset),
      first_(layout.first),
      kept_(layout.kept, layout.operands[operand].kept_strides),
      reduced_(layout.reduced, layout.operands[operand].reduced_strides),
      copier_(isa, size_) {
  std::int64_t end = size_;
  for (const FlatAxes* flat : {&kept_, &reduced_}) {
    for (const auto& [length, stride] : flat->axes()) {
      outer_strides_ |= stride == size_ ? 0 : stride;
      end += (length - 1) * std::max<std::int64_t>(stride, 0);
    }
  }
  // The axes of a window reach beyond the memory that the caller vouches for.
  if (!layout.is_window()) end_ = end;
}

std::optional<TileView> Access::in_place(std::byte* base, const Tile& tile, bool writing) const {
  if (!has_dense_lines(tile.along)) return std::nullopt;
  const FlatAxes::StridedRange rows = kept_.leading(tile.rows);
  const FlatAxes::StridedRange positions =
      reduced_.leading({first_ + tile.positions.first, tile.positions.count});
  if (rows.axes[0].length < tile.rows.count || positions.axes[0].length < tile.positions.count) {
    return std::nullopt;
  }

  const auto [lines, width] = tile.extent();
  const std::int64_t offset = rows.offset + positions.offset;
  const std::int64_t line = (tile.along ? rows : positions).axes[0].stride;
  if (width % packet != 0) {
    const std::int64_t end =
        offset + std::max<std::int64_t>((lines - 1) * line, 0) + round_up(width, packet) * size_;
    if (writing || !end_ || end > *end_) return std::nullopt;
  }
  return TileView{base + offset_ + offset, line, false};
}

std::optional<TileView> Access::runs_in_place(std::byte* base, Tile tile) const {
  const std::int64_t run = kept_.last().length;
  if (!in_place(base, {{tile.rows.end() - run, run}, tile.positions}, false)) return std::nullopt;
  return in_place(base, {{tile.rows.first, run}, tile.positions}, false);
}

/// For each part of a tile that has fixed strides, visits its offsets in memory and in a buffer,
/// and the axes of a copy to that buffer. Stops when `visit` returns false.
template <typename Visit>
void Access::for_each_strided_range(const Tile& tile, std::int64_t line_bytes, Visit visit) const {
  const std::int64_t row_bytes = tile.along ? line_bytes : size_;
  const std::int64_t position_bytes = tile.along ? size_ : line_bytes;
  for (std::int64_t row = 0; row < tile.rows.count;) {
    const auto r = kept_.leading({tile.rows.first + row, tile.rows.count - row});
    for (std::int64_t position = 0; position < tile.positions.count;) {
      const auto p = reduced_.leading(
          {first_ + tile.positions.first + position, tile.positions.count - position});
      std::array<CopyAxis, 2 * FlatAxes::StridedRange::max_rank> axes;
      std::size_t rank = 0;
      for (auto [part, to] : {std::pair(&p, position_bytes), std::pair(&r, row_bytes)}) {
        for (const auto& [length, stride] : std::span(part->axes).first(part->rank)) {
          if (length > 1) axes[rank++] = {length, to, stride};
          to *= length;
        }
      }
      if (!visit(offset_ + r.offset + p.offset, row * row_bytes + position * position_bytes,
                 std::span(axes).first(rank))) {
        return;
      }
      position += p.count;
    }
    row += r.count;
  }
}

void Access::load(std::byte* base, const Tile& tile, const TileView& to,
                  Prefetcher& prefetcher) const {
  // Stale padding could be subnormal, and so slow.
  if (const auto [lines, width] = tile.extent();
      width % packet != 0 && to.line >= round_up(width, packet) * size_) {
    std::byte* last_packet = to.data + width / packet * packet * size_;
    for (std::int64_t line = 0; line < lines; ++line) {
      for (int i = 0; i < size_; ++i) {
        std::memset(last_packet + line * to.line + i * packet, 0, packet);
      }
    }
  }
  gather(base, tile, to, prefetcher);
}

void Access::gather(std::byte* base, const Tile& tile, const TileView& to,
                    Prefetcher& prefetcher) const {
  for_each_strided_range(tile, to.line, [&](std::int64_t memory, std::int64_t buffer, auto axes) {
    strided_copy(copier_, to.data + buffer, base + memory, axes, prefetcher);
    return true;
  });
}

void Access::store(std::byte* base, const Tile& tile, const TileView& from,
                   Prefetcher& prefetcher) const {
  for_each_strided_range(tile, from.line, [&](std::int64_t memory, std::int64_t buffer, auto axes) {
    for (CopyAxis& axis : axes) std::swap(axis.to, axis.from);
    strided_copy(copier_, base + memory, from.data + buffer, axes, prefetcher);
    return true;
  });
}

void Access::prefetch(std::byte* base, const Tile& tile, Prefetcher& prefetcher) const {
  for_each_strided_range(tile, 0, [&](std::int64_t memory, std::int64_t /*buffer*/, auto axes) {
    return strided_prefetch(base + memory, axes, size_, prefetcher);
  });
}

}  // namespace treefold::cpu
