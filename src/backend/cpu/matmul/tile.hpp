#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "backend/cpu/matmul/conversion.hpp"
#include "backend/cpu/matmul/tiling.hpp"
#include "backend/cpu/range.hpp"
#include "graph/matmul_task.hpp"

namespace treefold::cpu {

/// What the threads of one matrix product share.
struct MatmulSetup {
  MatmulSetup(const graph::MatmulTask& matmul, const MatmulTiling& chosen,
              const MatmulKernels& found, const InstructionSet& isa);

  /// Moves elements between an operand and the accumulator type.
  struct Mover {
    std::int64_t size;  ///< Of the operand's elements.
    CopyKernel copy;
    Conversion conversion;
  };

  graph::MatmulTask task;
  MatmulTiling tiling;
  MatmulKernels kernels;
  Mover a;
  Mover b;
  Mover bias;
  Mover result;
};

/// One matrix of each operand.
struct Matrices {
  std::byte* a;
  std::byte* b;
  std::byte* bias;
  std::byte* result;
};

/// Computes tiles of the result in the calling thread's scratch memory.
class TileMultiplier {
 public:
  explicit TileMultiplier(const MatmulSetup& setup);

  /// It takes the first `depth` terms of the task's k.
  void run(const Matrices& matrices, Range rows, Range columns, std::int64_t depth);

 private:
  bool can_write_at_once() const;
  void add_slice(std::int64_t chain, Range terms);
  std::int64_t stream(Product product, Range terms);
  void multiply_panels(Product product, Range terms, Range panels, bool packs);
  void pack_band(Range rows, Range terms);
  void pack_panels(std::byte* packed, Range panels, Range terms);
  void prefetch_panel(std::int64_t panel, Range terms, std::int64_t work);
  void join_subtrees(std::int64_t chain, Range band);
  void write_band(Range band);
  Rows sums_of(int level, Range band) const;

  const MatmulSetup& setup_;
  const graph::MatmulTask& task_;
  const MatmulKernels& kernels_;
  std::int64_t size_;  ///< Of an accumulator.

  // The scratch memory, with its pitches in elements.
  std::int64_t band_pitch_;
  std::int64_t panel_pitch_;
  std::int64_t sums_pitch_;
  std::int64_t sums_rows_;
  std::int64_t exponents_ = 0;  ///< As in `Product`.
  std::byte* band_;
  std::byte* panels_;
  std::byte* unconverted_;  ///< Holds elements in their operand's type.
  std::byte* bias_;
  std::byte* sums_;

  // The tile at hand.
  Matrices matrices_{};
  Range rows_;
  Range columns_;
  std::int64_t depth_ = 0;
  Prefetcher prefetcher_;
};

}  // namespace treefold::cpu
