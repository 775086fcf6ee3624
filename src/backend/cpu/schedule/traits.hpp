// What the choice of tiles, pieces and threads depends on.
#pragma once

#include <cstdint>

#include "backend/backend.hpp"
#include "backend/cpu/layout/access.hpp"

namespace treefold::cpu {

struct TaskTraits {
  TaskTraits(const graph::FoldTask& task, const backend::TuningConfig& config,
             const InstructionSet& isa);

  /// The shortest piece of a row whose states keep the workspace small, or under 2% of the input.
  std::int64_t shortest_piece(bool along) const;
  /// The bytes of scratch that each thread may use.
  std::int64_t scratch_allowance() const;

  Access main;
  Access result;  ///< The last output; of element scope, if any is.
  std::int64_t rows;
  std::int64_t length;
  bool is_forced_to_share;
  bool has_several_passes;
  bool folds_inputs;              ///< Folds read inputs directly, and nothing else fills a tile.
  bool folds_main_alone;          ///< The same, and that input is the main one.
  bool folds_packed_rows = true;  ///< Its kernels can fold rows that lie end to end as one line.
  int full_reads = 0;             ///< The calls of kernels that go through a tile's rows.
  int widest = 4;                 ///< The largest element in a tile, in bytes.
  std::int64_t state_bytes = 0;
  std::int64_t line_overhead = 0;  ///< Of folding along a whole row, as in `FoldKernel`.
  std::int64_t tile_overhead = 0;  ///< The same for a tile whose length is a power of two.
  std::int64_t bytes;
  int threads = 1;

 private:
  void add_fold(const graph::FoldTask& task, graph::Value fold, const InstructionSet& isa);
};

/// The threads that a config allows and that `cycles` of work can keep busy.
int useful_threads(const backend::TuningConfig& config, double cycles);

}  // namespace treefold::cpu
