// Shapes a task's tiles so that they follow memory and fill vectors.
//
// Rows are taken a *block* at a time, and a block's positions a *tile* at a time:
//
//               positions ->
//   block 0   [ tile | tile | tile | ti ]
//   block 1   [ tile | tile | tile | ti ]
//
// A tile's length is a power of two or the whole row, so it is an aligned subtree of each of its
// rows. Kernels see it as *lines* of neighbouring elements. If rows are dense in memory, each line
// is part of a row and folds run *along* it. If columns are, each line is one position of many rows
// and folds run *across* the lines. Where the dense direction is too short to fill a vector, the
// tile is transposed as it is loaded.
#pragma once

#include <cstdint>

#include "backend/cpu/schedule/streaming.hpp"
#include "backend/cpu/schedule/traits.hpp"

namespace treefold::cpu {

struct TileShape {
  bool along = false;          ///< As in `Tile`.
  std::int64_t rows = 1;       ///< In a block.
  std::int64_t positions = 1;  ///< In a tile.
  std::int64_t period = 1;     ///< No block crosses a multiple of this many rows.
  std::int64_t blocks = 1;
  /// Whether a copy of a tile has no padding between its lines, since only folds read it.
  bool packs_lines = false;
  /// If not 0, a block of columns is whole runs of this many, which are folded where they lie.
  std::int64_t run = 0;
  Streaming streaming = Streaming::None;
  std::int64_t prefetch_tiles = 1;  ///< The tiles that are prefetched together; a power of two.

  bool is_streamed() const { return streaming != Streaming::None; }

  Range block(std::int64_t index) const {
    const std::int64_t per_period = blocks == 1 ? 1 : ceil_div(period, rows);
    const std::int64_t periods = index < per_period ? 0 : index / per_period;
    const std::int64_t first = (index - periods * per_period) * rows;
    return {periods * period + first, std::min(rows, period - first)};
  }
};

TileShape shape_tiles(const graph::FoldTask& task, const backend::TuningConfig& config,
                      const TaskTraits& traits);

/// Each tile has every row.
TileShape shape_one_block(const graph::FoldTask& task, const backend::TuningConfig& config,
                          const TaskTraits& traits);

/// How many rows lie so close in memory that they should be read together.
std::int64_t neighbouring_rows(const Access& access);

}  // namespace treefold::cpu
