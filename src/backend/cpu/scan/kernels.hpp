// The vector loops of scans. graph/scan_task.hpp explains what carries are.
//
// A kernel takes a *group* of a few vectors at a time. It scans the group in registers, and then
// joins each carry to all of it. The carries come from a *stack*, whose level n holds the total of
// the latest 2^n groups that make a subtree. It works as a binary counter: group g reads the levels
// whose bits are set in g, and writes the lowest level whose bit is not.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu {

struct ScanArgs {
  TileView in;   ///< It does not repeat.
  TileView out;  ///< It may be `in`. If it has no data, only the stack is written.
  Extent extent;
  std::int64_t position;  ///< Of the tile's first element: a multiple of the kernel's `group`.
  std::byte* stack;
  std::int64_t level_bytes;
  Ranking ranking;
};

struct ScanKernel {
  void (*scan)(const ScanArgs& args, Prefetcher& prefetcher);
  /// Joins `bytes` of one level of a stack to those of the subtree after it, in `right`.
  void (*merge)(const std::byte* left, std::byte* right, std::int64_t bytes);
  std::int64_t group;      ///< Its positions: a power of two, up to `longest_scan_group`.
  std::int64_t row_bytes;  ///< What each row takes of a level. Across lines, rows are padded.
};

inline constexpr std::int64_t longest_scan_group = 128;

/// `type` is a working type other than bool, and has 64 bits for a sum or product of integers.
ScanKernel scan_kernel_for(const InstructionSet& isa, numerics::Combiner combiner, DType type,
                           bool along);

}  // namespace treefold::cpu
