// Cuts a task's domain into tiles, and shares them among threads. Threads take whole blocks of rows
// if there are enough. Otherwise rows are *split* into pieces, whose states are merged afterwards.
#pragma once

#include <cstdint>
#include <optional>

#include "backend/backend.hpp"
#include "backend/cpu/layout/input_transpose.hpp"
#include "backend/cpu/schedule/tile_shape.hpp"

namespace treefold::cpu {

/// A block's positions are taken a *piece* at a time. Like a tile, a piece is an aligned subtree.
struct Tiling : TileShape {
  backend::Schedule schedule;
  std::int64_t piece = 1;   ///< Positions in a piece.
  std::int64_t pieces = 1;  ///< In a row. If more than one, their states go to the workspace.
  int threads = 1;
  std::int64_t batches = 1;  ///< Whole rows go to threads in this many runs of blocks.
  bool prefetches = false;
  /// Whether a block stays in cache through all its passes, with room to fetch the next one.
  bool stays_in_cache = false;
  std::int64_t spare_bytes = 0;  ///< What a thread may use to keep values between passes.

  std::optional<InputTranspose>
      input_transpose;  ///< If there are any, a block is one row and a piece one tile.

  /// What threads share of a block that is split.
  std::int64_t parts() const { return input_transpose ? input_transpose->parts() : pieces; }
};

Tiling choose_tiling(const graph::FoldTask& task, const backend::TuningConfig& config,
                     const InstructionSet& isa);

/// For a macro-tile, which one thread runs as whole rows. With `one_block`, every tile has all of
/// them.
Tiling choose_macro_tile_tiling(const graph::FoldTask& macro_tile,
                                const backend::TuningConfig& config, const InstructionSet& isa,
                                bool one_block);

}  // namespace treefold::cpu
