// Cuts a task's domain into tiles, and shares them among threads.
#pragma once

#include <cstdint>
#include <optional>

#include "backend/backend.hpp"
#include "backend/cpu/panels.hpp"

namespace treefold::cpu {

/// Rows are taken a *block* at a time, and a block's positions a *piece* at a time. Pieces and
/// tiles are aligned subtrees: their lengths are powers of two, or the whole row.
struct Tiling {
  backend::Schedule schedule;
  bool along = false;          ///< As in `Tile`.
  std::int64_t rows = 1;       ///< In a block.
  std::int64_t positions = 1;  ///< In a tile.
  std::int64_t piece = 1;      ///< Positions in a piece.
  std::int64_t pieces = 1;     ///< In a row. If more than one, their states go to the workspace.
  std::int64_t period = 1;     ///< No block crosses a multiple of this many rows.
  std::int64_t blocks = 1;
  int threads = 1;
  std::int64_t batches = 1;  ///< Whole rows go to threads in this many runs of blocks.
  /// Whether a copy of a tile has no padding between its lines, since only folds read it.
  bool packs_lines = false;
  bool prefetches = false;
  /// Whether a block stays in cache through all its passes, with room to fetch the next one.
  bool stays_in_cache = false;
  std::int64_t spare_bytes = 0;  ///< What a thread may use to keep values between passes.

  std::optional<Panels> panels;  ///< If there are any, a block is one row and a piece one tile.

  /// What threads share of a block that is split.
  std::int64_t parts() const { return panels ? panels->parts() : pieces; }

  Range block(std::int64_t index) const {
    const std::int64_t per_period = blocks == 1 ? 1 : ceil_div(period, rows);
    const std::int64_t periods = index < per_period ? 0 : index / per_period;
    const std::int64_t first = (index - periods * per_period) * rows;
    return {periods * period + first, std::min(rows, period - first)};
  }
};

Tiling choose_tiling(const plan::Task& task, const backend::Tactic& tactic,
                     const InstructionSet& isa);

/// For one thread and whole rows, which are part of a larger task. They may have to be `one_block`.
Tiling choose_patch_tiling(const plan::Task& patch, const backend::Tactic& tactic,
                           const InstructionSet& isa, bool one_block);

/// The threads that a tactic allows and that `cycles` of work can keep busy.
int team_size(const backend::Tactic& tactic, double cycles);

/// How many rows lie so close in memory that they should be read together.
std::int64_t neighbouring_rows(const Access& access);

}  // namespace treefold::cpu
