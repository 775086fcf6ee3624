// One scan of tile code, and how threads that share a row hand its carries on.
//
// Threads take the tiles of shared rows one at a time, in order. Each first finds its tile's total,
// which also brings the tile into its cache. It then waits for its turn at a stack in the
// workspace, copies the carries that it needs, pushes the total, and lets the next thread go on.
// Only then does it scan the tile. So memory is read once, and threads wait only for that exchange.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/layout/access.hpp"
#include "backend/cpu/scan/kernels.hpp"

namespace treefold::cpu {

class ScanStack {
 public:
  /// For tiles of up to `largest`, in rows of `length` positions.
  ScanStack(const InstructionSet& isa, numerics::Combiner combiner, DType type, const Tile& largest,
            std::int64_t length);

  numerics::Combiner combiner() const { return combiner_; }

  /// What it takes of a thread's scratch, and of the workspace if rows are shared.
  std::int64_t bytes() const { return cache_line + levels_ * level_bytes_; }

  /// Prepares its part of the workspace for a run.
  void start_sharing(std::byte* workspace) const;

  /// Scans a tile. `workspace` is null if this thread has scanned all the earlier ones of its rows.
  void scan(const Tile& tile, const TileView& in, const TileView& out, std::byte* scratch,
            std::byte* workspace, Prefetcher& prefetcher) const;

  std::int64_t offset = 0;         ///< Of its part of the scratch.
  std::int64_t shared_offset = 0;  ///< Of its part of the workspace.

 private:
  /// A part starts with a cache line for the turn: the elements that have been pushed.
  std::byte* level(std::byte* part, int index) const {
    return part + cache_line + index * level_bytes_;
  }
  void exchange(const Tile& tile, std::byte* own, std::byte* shared) const;

  numerics::Combiner combiner_;
  ScanKernel kernel_;
  Ranking ranking_;
  std::int64_t length_;
  std::int64_t level_bytes_;
  int levels_;
};

}  // namespace treefold::cpu
