#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu {

/// The best `k` so far of some rows, in order. Line `j` has the `j`th best of each row, as a key
/// and as a position. Both are integers of the element's size.
struct Leaders {
  std::byte* keys;
  std::byte* positions;
  std::int64_t line;  ///< Bytes between lines.
  std::int64_t k;
};

/// Both zeros have one key.
struct TopKKernels {
  /// Writes the offsets and keys of the elements whose key is at least `threshold`; returns how
  /// many.
  std::int64_t (*filter)(const std::byte* data, std::int64_t count, const Ranking& ranking,
                         std::int64_t threshold, std::int32_t* offsets, std::int64_t* keys);
  /// Takes in a tile whose lines are the next positions of the leaders' rows.
  void (*insert)(const Leaders& leaders, const FoldArgs& args, Prefetcher& prefetcher);
};

TopKKernels topk_kernels(const InstructionSet& isa, DType type);

}  // namespace treefold::cpu
