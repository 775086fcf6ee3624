#include "backend/cpu/scan/stack.hpp"

#include <atomic>
#include <bit>
#include <cstring>
#include <thread>

namespace treefold::cpu {
namespace {

std::atomic_ref<std::int64_t> turn_in(std::byte* shared) {
  return std::atomic_ref(*reinterpret_cast<std::int64_t*>(shared));
}

}  // namespace

ScanStack::ScanStack(const InstructionSet& isa, numerics::Combiner combiner, DType type,
                     const Tile& largest, std::int64_t length)
    : combiner_(combiner),
      kernel_(scan_kernel_for(isa, combiner, type, largest.along)),
      ranking_(ranking_for(type, combiner == numerics::Combiner::Max)),
      length_(length),
      level_bytes_(round_up(largest.rows.count, largest.along ? 1 : packet) * kernel_.row_bytes),
      levels_(ceil_log2(ceil_div(length, kernel_.group) + 1)) {}

void ScanStack::start_sharing(std::byte* workspace) const {
  turn_in(workspace + shared_offset).store(0);
}

void ScanStack::scan(const Tile& tile, const TileView& in, const TileView& out, std::byte* scratch,
                     std::byte* workspace, Prefetcher& prefetcher) const {
  std::byte* own = scratch + offset;
  ScanArgs args{in, {}, tile.extent(), 0, level(own, 0), level_bytes_, ranking_};
  if (workspace != nullptr) {
    if (tile.positions.end() < length_) kernel_.scan(args, prefetcher);
    exchange(tile, own, workspace + shared_offset);
  }
  args.out = out;
  args.position = tile.positions.first;
  kernel_.scan(args, prefetcher);
}

/// Unless the tile ends its rows, it is a subtree, and its total is on the thread's own stack.
void ScanStack::exchange(const Tile& tile, std::byte* own, std::byte* shared) const {
  const auto& [rows, positions, along] = tile;
  const std::int64_t pushed = rows.first * length_ + rows.count * positions.first;
  while (turn_in(shared).load(std::memory_order_acquire) != pushed) std::this_thread::yield();

  const auto first_group = static_cast<std::uint64_t>(positions.first / kernel_.group);
  if (positions.end() < length_) {
    const int lowest = ceil_log2(positions.count / kernel_.group);
    const int top = lowest + std::countr_one(first_group >> lowest);
    const std::int64_t bytes = round_up(rows.count, along ? 1 : packet) * kernel_.row_bytes;
    std::memcpy(level(shared, top), level(own, lowest), bytes);
    for (int i = lowest; i < top; ++i) kernel_.merge(level(shared, i), level(shared, top), bytes);
  }
  for (std::uint64_t carries = first_group; carries != 0; carries &= carries - 1) {
    const int index = std::countr_zero(carries);
    std::memcpy(level(own, index), level(shared, index), level_bytes_);
  }
  turn_in(shared).store(pushed + rows.count * positions.count, std::memory_order_release);
}

}  // namespace treefold::cpu
