// Moves tiles between an operand's memory and a thread's buffers.
//
// A tile is a range of rows by a range of positions, and each range counts through several axes. So
// it is in general no single strided array: it may start in the middle of one run and end in the
// middle of another. `FlatAxes` cuts such a range into a few parts that do have fixed strides, and
// `Access` makes one strided copy for each pair of parts. If there is only one pair and its lines
// are dense, kernels use the tile in place.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "backend/cpu/layout/strided_copy.hpp"
#include "backend/cpu/range.hpp"
#include "graph/fold_task.hpp"

namespace treefold::cpu {

/// A part of the domain.
struct Tile {
  Range rows;
  Range positions;
  bool along = false;  ///< Whether its lines are rows rather than positions.

  Extent extent() const {
    return along ? Extent{rows.count, positions.count} : Extent{positions.count, rows.count};
  }
};

/// One operand's kept or reduced axes, merged as far as its own strides allow, as one index.
class FlatAxes {
 public:
  struct Axis {
    std::int64_t length;
    std::int64_t stride;
  };

  /// Consecutive indices that have fixed strides.
  struct StridedRange {
    static constexpr std::size_t max_rank = 3;

    std::int64_t offset = 0;
    std::int64_t count = 0;
    int rank = 0;
    std::array<Axis, max_rank> axes{};  ///< The last one first.
  };

  FlatAxes(const Dims& lengths, const Dims& strides);

  /// The longest start of `range` that has fixed strides.
  StridedRange leading(Range range) const {
    if (axes_.size() > 1) return leading_of_many(range);
    return {range.first * last().stride, range.count, 1, {{{range.count, last().stride}}}};
  }

  const std::vector<Axis>& axes() const { return axes_; }
  const Axis& last() const { return axes_.back(); }
  Axis before_last() const { return axes_.size() > 1 ? axes_[axes_.size() - 2] : Axis{1, 0}; }
  /// The elements that differ in address.
  std::int64_t distinct() const;

 private:
  StridedRange leading_of_many(Range range) const;

  std::vector<Axis> axes_;
};

/// `base` is always the pointer that the operand is run with.
class Access {
 public:
  Access(const graph::Layout& layout, int operand, DType type, const InstructionSet& isa);

  int size() const { return size_; }
  const FlatAxes& kept() const { return kept_; }
  const FlatAxes& reduced() const { return reduced_; }

  /// Whether the lines of such tiles are contiguous in memory.
  bool has_dense_lines(bool along) const {
    return (along ? reduced_ : kept_).last().stride == size_;
  }

  /// Whether rows of `length` are contiguous, and each starts where the one before ends.
  bool has_rows_end_to_end(std::int64_t length) const {
    return reduced_.axes().size() == 1 && kept_.axes().size() == 1 && has_dense_lines(true) &&
           kept_.last().stride == length * size_;
  }

  /// Whether every run of neighbouring elements starts on a cache line.
  bool is_aligned(const std::byte* base) const {
    return (reinterpret_cast<std::intptr_t>(base + offset_) | outer_strides_) % cache_line == 0;
  }

  /// The bytes of all its distinct elements.
  std::int64_t footprint() const { return kept_.distinct() * reduced_.distinct() * size_; }

  std::byte* address(std::byte* base, std::int64_t row, std::int64_t position) const {
    return base + offset_ + kept_.leading({row, 1}).offset +
           reduced_.leading({first_ + position, 1}).offset;
  }

  /// The tile where it lies, if kernels can work on it there.
  std::optional<TileView> in_place(std::byte* base, const Tile& tile, bool writing) const;

  /// The same for a tile of columns that are whole runs, evenly spaced. It gives the first run.
  std::optional<TileView> runs_in_place(std::byte* base, Tile tile) const;

  void gather(std::byte* base, const Tile& tile, const TileView& to, Prefetcher& prefetcher) const;
  /// The same, with each line's last packet padded with zeros if there is room.
  void load(std::byte* base, const Tile& tile, const TileView& to, Prefetcher& prefetcher) const;
  void store(std::byte* base, const Tile& tile, const TileView& from, Prefetcher& prefetcher) const;
  void prefetch(std::byte* base, const Tile& tile, Prefetcher& prefetcher) const;

 private:
  template <typename Visit>
  void for_each_strided_range(const Tile& tile, std::int64_t line_bytes, Visit visit) const;

  int size_;
  std::int64_t offset_;
  std::int64_t first_;
  FlatAxes kept_;
  FlatAxes reduced_;
  /// The offset past its last element. Kernels may read past a line up to there, gaps included.
  std::optional<std::int64_t> end_;
  std::int64_t outer_strides_ = 0;  ///< The bits of every stride but that of one element.
  Copier copier_;
};

}  // namespace treefold::cpu
