#include "backend/gpu/matmul/tile.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/integers.hpp"

namespace treefold::gpu::matmul {
namespace {

// Hopper's.
constexpr int warpgroup_threads = 128;
constexpr int warpgroup_rows = 64;
constexpr int unit_registers = 64 << 10;
constexpr int unit_shared_bytes = 228 << 10;
constexpr int reserved_shared_bytes = 1 << 10;  ///< For each block.
constexpr int longest_line_bytes = 128;

constexpr int spare_registers = 40;  ///< What a consumer needs beside its sums.
constexpr int max_held_levels = 3;
constexpr int max_stages = 16;
constexpr int stage_barrier_bytes = 16;

int stage_bytes(const Tile& tile) { return (tile.m + tile.n) * tile.k * 2 + stage_barrier_bytes; }

/// The shared memory beside the stages: boxes of results, and a level of the tree.
int fixed_bytes(const Tile& tile) {
  return tile.workers() / 32 * result_boxes * 16 * longest_line_bytes +
         tile.shared_levels * tile.workers() * tile.sums() * 4;
}

}  // namespace

int Tile::workers() const {
  if (!uses_tensor_cores()) return m / thread_m * (n / thread_n);
  return static_cast<int>(ceil_div(m, warpgroup_rows)) * warpgroup_threads;
}

int Tile::sums() const { return uses_tensor_cores() ? n / 2 : thread_m * thread_n; }

int Tile::threads() const {
  if (!uses_tensor_cores()) return workers();
  // Only a whole warpgroup can give up registers.
  return workers() + (consumer_registers() > 0 ? warpgroup_threads : 32);
}

int Tile::consumer_registers() const {
  if (workers() == warpgroup_threads) return 0;
  return (unit_registers - warpgroup_threads * producer_registers) / workers() / 8 * 8;
}

int Tile::held_levels() const {
  if (!uses_tensor_cores()) return sums() <= 8 ? max_held_levels : 0;
  const int registers = consumer_registers() > 0 ? consumer_registers() : resident > 1 ? 168 : 255;
  return std::clamp((registers - spare_registers) / sums() - 1, 0, max_held_levels);
}

int Tile::stages() const {
  const int room = unit_shared_bytes / resident - reserved_shared_bytes - fixed_bytes(*this);
  return std::min(room / stage_bytes(*this), max_stages);
}

int Tile::shared_bytes() const {
  return uses_tensor_cores() ? stages() * stage_bytes(*this) + fixed_bytes(*this) : 0;
}

int swizzled_line_bytes(int bytes) { return std::gcd(bytes, longest_line_bytes); }

std::string to_string(const Tile& tile) {
  std::string text = fmt::format("{}x{}x{}", tile.m, tile.n, tile.k);
  if (!tile.uses_tensor_cores()) text += fmt::format(" thread={}x{}", tile.thread_m, tile.thread_n);
  if (tile.cluster() > 1) text += fmt::format(" cluster={}x{}", tile.cluster_m, tile.cluster_n);
  if (tile.shared_levels > 0) text += " shared_level";
  return text;
}

}  // namespace treefold::gpu::matmul
