// The shapes that the multiplying kernels come in, and the resources that each needs.
#pragma once

#include <cstdint>
#include <string>

namespace treefold::gpu::matmul {

/// A block computes m x n results at a time, and takes in k terms a stage.
struct Tile {
  int m = 0;
  int n = 0;
  int k = 0;
  /// The results of one thread in ordinary arithmetic. Both are 0 on the tensor cores.
  int thread_m = 0;
  int thread_n = 0;
  int resident = 1;  ///< The blocks that a compute unit runs at once.
  /// On the tensor cores, the blocks of a cluster along each axis.
  int cluster_m = 1;
  int cluster_n = 1;
  int shared_levels = 0;  ///< 1 where a level of the tree takes the place of some stages.

  bool uses_tensor_cores() const { return thread_m == 0; }
  int cluster() const { return cluster_m * cluster_n; }

  /// The threads that hold sums, and the sums of each.
  int workers() const;
  int sums() const;
  int threads() const;

  /// The levels of the tree that stay in registers.
  int held_levels() const;

  /// On the tensor cores, the registers that a thread has once the producer has given up its own,
  /// or 0 where those that it starts with are enough.
  int consumer_registers() const;
  int stages() const;
  int shared_bytes() const;  ///< Dynamic.
};

inline constexpr int producer_registers = 40;
inline constexpr int result_boxes = 2;  ///< Of each consumer warp.

/// The longest line, of those that the copy engine can swizzle, that divides this many bytes.
int swizzled_line_bytes(int bytes);

/// Such as "128x256x64 cluster=2x1".
std::string to_string(const Tile& tile);

}  // namespace treefold::gpu::matmul
