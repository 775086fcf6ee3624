#include "backend/cpu/access.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <ranges>
#include <utility>

namespace treefold::cpu {
namespace {

/// Part of a tile that has fixed strides: `from` in memory and `to` in the buffer.
struct Box {
  std::int64_t memory;
  std::int64_t buffer;
  std::array<CopyAxis, 4> axes;
};

/// Moves the best of the axes from `place` on to `place`. One of length 1 is never better.
template <typename Cost>
void promote(std::array<CopyAxis, 4>& axes, std::size_t place, Cost cost) {
  for (std::size_t i = place + 1; i < axes.size(); ++i) {
    if (axes[i].count > 1 && (axes[place].count == 1 || cost(axes[i]) < cost(axes[place]))) {
      std::swap(axes[place], axes[i]);
    }
  }
}

std::int64_t source_stride(const CopyAxis& axis) { return std::abs(axis.from); }

/// The kernel takes the axes that are densest in the destination and in the source.
void copy_box(CopyKernel copy, std::byte* to, const std::byte* from, std::array<CopyAxis, 4> axes,
              Prefetcher& prefetcher) {
  promote(axes, 0, [](const CopyAxis& axis) { return std::abs(axis.to); });
  promote(axes, 1, source_stride);
  if (source_stride(axes[1]) >= source_stride(axes[0])) {
    promote(axes, 1, [](const CopyAxis& axis) { return -axis.count; });
  }
  for (std::int64_t i = 0; i < axes[3].count; ++i) {
    for (std::int64_t j = 0; j < axes[2].count; ++j) {
      copy(to + i * axes[3].to + j * axes[2].to, from + i * axes[3].from + j * axes[2].from,
           axes[0], axes[1], prefetcher);
    }
  }
}

/// Axes that leave no gap of a cache line join the segment; the next one steps between segments.
bool prefetch_box(const std::byte* start, const std::array<CopyAxis, 4>& axes, std::int64_t bytes,
                  Prefetcher& prefetcher) {
  std::array<FlatAxes::Axis, 4> sorted;
  std::size_t count = 0;
  for (const CopyAxis& axis : axes) {
    if (axis.count == 1) continue;
    if (axis.from < 0) start += (axis.count - 1) * axis.from;
    std::size_t place = count++;
    for (; place > 0 && sorted[place - 1].stride > source_stride(axis); --place) {
      sorted[place] = sorted[place - 1];
    }
    sorted[place] = {axis.count, source_stride(axis)};
  }
  std::size_t next = 0;
  for (; next < count && sorted[next].stride < bytes + cache_line; ++next) {
    bytes += (sorted[next].length - 1) * sorted[next].stride;
  }
  const FlatAxes::Axis segments = next < count ? sorted[next] : FlatAxes::Axis{1, 0};
  const FlatAxes::Axis outer = next + 1 < count ? sorted[next + 1] : FlatAxes::Axis{1, 0};
  for (std::int64_t i = 0; i < outer.length; ++i) {
    if (!prefetcher.add(start + i * outer.stride, bytes, segments.length, segments.stride)) {
      return false;
    }
  }
  return true;
}

std::optional<std::int64_t> end_if_dense(const FlatAxes& kept, const FlatAxes& reduced, int size) {
  std::vector<FlatAxes::Axis> axes = kept.axes();
  axes.insert(axes.end(), reduced.axes().begin(), reduced.axes().end());
  std::ranges::sort(axes, {}, [](const FlatAxes::Axis& axis) { return std::abs(axis.stride); });
  std::int64_t covered = size;
  std::int64_t end = size;
  for (const auto& [length, stride] : axes) {
    if (std::abs(stride) > covered) return std::nullopt;
    covered += (length - 1) * std::abs(stride);
    end += (length - 1) * std::max<std::int64_t>(stride, 0);
  }
  return end;
}

}  // namespace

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

FlatAxes::Runs FlatAxes::leading_of_many(Range range) const {
  std::int64_t offset = 0;
  std::int64_t index = range.first;
  for (std::size_t i = axes_.size() - 1; i > 0; --i) {
    offset += index % axes_[i].length * axes_[i].stride;
    index /= axes_[i].length;
  }
  offset += index * axes_[0].stride;

  const auto [length, stride] = last();
  const std::int64_t room = length - range.first % length;
  if (room < length || range.count < 2 * length) {
    return {offset, std::min(room, range.count), stride};
  }
  const Axis& outer = axes_[axes_.size() - 2];
  const std::int64_t outer_room = outer.length - range.first / length % outer.length;
  return {offset, length, stride, std::min(outer_room, range.count / length), outer.stride};
}

Access::Access(const plan::Layout& layout, int operand, DType type, const InstructionSet& isa)
    : size_(size_of(type)),
      offset_(layout.operands[operand].offset),
      first_(layout.first),
      kept_(layout.kept, layout.operands[operand].kept_strides),
      reduced_(layout.reduced, layout.operands[operand].reduced_strides),
      copy_(isa.copy(size_)) {
  for (const FlatAxes* flat : {&kept_, &reduced_}) {
    for (const auto& axis : flat->axes()) outer_strides_ |= axis.stride == size_ ? 0 : axis.stride;
  }
  // The axes of a window reach beyond the memory that the caller vouches for.
  if (layout.length == element_count(layout.reduced)) {
    dense_end_ = end_if_dense(kept_, reduced_, size_);
  }
}

std::optional<Strip> Access::in_place(std::byte* base, const Tile& tile, bool writing) const {
  if (!has_dense_lines(tile.along)) return std::nullopt;
  const FlatAxes::Runs rows = kept_.leading(tile.rows);
  const FlatAxes::Runs positions =
      reduced_.leading({first_ + tile.positions.first, tile.positions.count});
  if (rows.count < tile.rows.count || positions.count < tile.positions.count) return std::nullopt;

  const auto [lines, width] = tile.extent();
  const std::int64_t offset = rows.offset + positions.offset;
  const std::int64_t line = tile.along ? rows.stride : positions.stride;
  if (width % chunk != 0) {
    const std::int64_t end =
        offset + std::max<std::int64_t>((lines - 1) * line, 0) + round_up(width, chunk) * size_;
    if (writing || !dense_end_ || end > *dense_end_) return std::nullopt;
  }
  return Strip{base + offset_ + offset, line, false};
}

/// Stops when `visit` returns false.
template <typename Visit>
void Access::for_each_box(const Tile& tile, std::int64_t line_bytes, Visit visit) const {
  const std::int64_t row_bytes = tile.along ? line_bytes : size_;
  const std::int64_t position_bytes = tile.along ? size_ : line_bytes;
  for (std::int64_t row = 0; row < tile.rows.count;) {
    const auto r = kept_.leading({tile.rows.first + row, tile.rows.count - row});
    for (std::int64_t position = 0; position < tile.positions.count;) {
      const auto p = reduced_.leading(
          {first_ + tile.positions.first + position, tile.positions.count - position});
      const Box box{offset_ + r.offset + p.offset,
                    row * row_bytes + position * position_bytes,
                    {{{p.count, position_bytes, p.stride},
                      {r.count, row_bytes, r.stride},
                      {p.repeats, p.count * position_bytes, p.repeat_stride},
                      {r.repeats, r.count * row_bytes, r.repeat_stride}}}};
      if (!visit(box)) return;
      position += p.count * p.repeats;
    }
    row += r.count * r.repeats;
  }
}

void Access::load(std::byte* base, const Tile& tile, const Strip& to,
                  Prefetcher& prefetcher) const {
  // Stale padding could be subnormal, and so slow.
  if (const auto [lines, width] = tile.extent(); width % chunk != 0) {
    std::byte* last_chunk = to.data + width / chunk * chunk * size_;
    for (std::int64_t line = 0; line < lines; ++line) {
      for (int i = 0; i < size_; ++i) {
        std::memset(last_chunk + line * to.line + i * chunk, 0, chunk);
      }
    }
  }
  gather(base, tile, to, prefetcher);
}

void Access::gather(std::byte* base, const Tile& tile, const Strip& to,
                    Prefetcher& prefetcher) const {
  for_each_box(tile, to.line, [&](const Box& box) {
    copy_box(copy_, to.data + box.buffer, base + box.memory, box.axes, prefetcher);
    return true;
  });
}

void Access::store(std::byte* base, const Tile& tile, const Strip& from,
                   Prefetcher& prefetcher) const {
  for_each_box(tile, from.line, [&](Box box) {
    for (CopyAxis& axis : box.axes) std::swap(axis.to, axis.from);
    copy_box(copy_, base + box.memory, from.data + box.buffer, box.axes, prefetcher);
    return true;
  });
}

void Access::prefetch(std::byte* base, const Tile& tile, Prefetcher& prefetcher) const {
  for_each_box(tile, 0, [&](const Box& box) {
    return prefetch_box(base + box.memory, box.axes, size_, prefetcher);
  });
}

}  // namespace treefold::cpu
