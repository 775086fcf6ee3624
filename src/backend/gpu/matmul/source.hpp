// The kernels' sources, without the prelude. They depend on types and major orders, never on
// lengths.
#pragma once

#include <string>

#include "backend/gpu/matmul/lines.hpp"
#include "backend/gpu/matmul/tile.hpp"
#include "graph/matmul_task.hpp"

namespace treefold::gpu::matmul {

inline constexpr const char* kernel_entry = "matmul";
inline constexpr int max_splits = 32;      ///< That the join kernel takes.
inline constexpr int plain_threads = 128;  ///< In a block that packs or joins.

std::string pack_source(const graph::MatmulTask& task);
std::string multiply_source(const graph::MatmulTask& task, const Tile& tile);
std::string join_source(const graph::MatmulTask& task);

/// The length of a line of `operand` in the shared memory of a tensor core kernel, whose tile has
/// this extent across k.
int box_line_bytes(const Lines& operand, int extent);

/// All the text that the sources are made from.
std::string kernel_templates();

}  // namespace treefold::gpu::matmul
