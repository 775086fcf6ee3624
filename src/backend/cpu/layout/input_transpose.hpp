// Reads an input whose densest axis is a reduced one other than the last.
//
// The tree takes positions in row-major order of the reduced axes, so neighbours in memory are then
// far apart in the row. A *slab* is the positions that share an index along the dense axis and
// those before it, and a *column* is a position counted from the start of its slab:
//
//              column ->
//   slab 0     0  3  6  9 ...
//   slab 1     1  4  7 10 ...     addresses: memory runs down, and the tree runs across
//   slab 2     2  5  8 11 ...
//
// Reading one slab at a time would fetch each cache line many times. So some columns of several
// slabs, a *panel*, are transposed into a buffer, and the pieces that start in that panel are
// folded from there. Pieces are aligned in the row and not in the slab, so a panel also holds the
// *overhang* by which they may reach past it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "backend/cpu/layout/access.hpp"

namespace treefold::cpu {

/// The main operand alone, with the reduced axes up to `last` as kept ones.
graph::Layout slabs_as_rows(const graph::Layout& layout, int last);

class InputTranspose {
 public:
  /// Nothing if plain tiles would follow memory well enough. Pieces are no shorter than
  /// `shortest_piece`, and `buffer_bytes` is a wish.
  static std::optional<InputTranspose> plan(const graph::FoldTask& task, const InstructionSet& isa,
                                            std::int64_t shortest_piece, std::int64_t buffer_bytes);

  std::int64_t piece() const { return piece_; }

  std::int64_t buffer_bytes() const;

  /// Independent parts of one row.
  std::int64_t parts() const { return ceil_div(slabs_, group_) * ceil_div(slab_, part_columns_); }

  using Visit = std::function<void(std::int64_t piece, std::byte* elements)>;

  /// Visits each piece that starts in one part of a row.
  void for_each_piece(std::byte* base, std::int64_t row, std::int64_t part, std::byte* buffer,
                      const Visit& visit) const;

 private:
  InputTranspose(Access slabs, CopyKernel copy) : access_(std::move(slabs)), copy_(copy) {}

  /// Whether slabs are so short that a panel holds them whole, end to end.
  bool is_packed() const { return slab_ < 2 * piece_; }
  std::int64_t line_bytes() const;
  void transpose(std::byte* base, Range slabs, Range columns, std::byte* bounce_buffer,
                 std::byte* to) const;

  Access access_;  ///< Its rows are slabs.
  CopyKernel copy_;
  std::int64_t slab_ = 0;
  std::int64_t slabs_ = 0;  ///< In a row.
  std::int64_t all_slabs_ = 0;
  std::int64_t group_ = 0;  ///< Slabs in a panel.
  std::int64_t piece_ = 0;
  std::int64_t overhang_ = 0;      ///< How far a piece may reach past the panel in which it starts.
  std::int64_t part_columns_ = 0;  ///< Of each slab, in one part.
};

}  // namespace treefold::cpu
