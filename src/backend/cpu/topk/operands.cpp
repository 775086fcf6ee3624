#include "backend/cpu/topk/operands.hpp"

#include <array>
#include <cstring>
#include <utility>

namespace treefold::cpu {
namespace {

void map_tile(MapKernel kernel, const TileView& out, const TileView& in, Extent extent) {
  Prefetcher idle;
  kernel(out, in, in, in, extent, idle);
}

}  // namespace

TopKOperands::TopKOperands(const graph::TopKTask& task, const InstructionSet& isa)
    : input_(task.layout, 0, task.type, isa),
      values_(task.layout, 1, task.value_type, isa),
      indices_(task.layout, 2, task.index_type, isa),
      ranking_(ranking_for(task.type, task.largest)),
      kernels_(topk_kernels(isa, task.type)),
      canonical_(isa.convert(graph::Op::Cast, task.value_type, task.value_type)) {
  ranking_.nan_wins = task.largest;
  if (task.layout.operands[0].byte_swapped) swap_bytes_ = isa.swap_bytes(input_.size());
  if (task.type != task.value_type) {
    widen_ = isa.convert(graph::Op::Cast, task.type, task.value_type);
  }
}

TileView TopKOperands::read(std::span<void* const> operands, const Tile& tile,
                            const TileView& buffer, Prefetcher& prefetcher) const {
  auto* base = static_cast<std::byte*>(operands[0]);
  TileView view = input_.in_place(base, tile, false).value_or(buffer);
  if (view.data == buffer.data) input_.load(base, tile, buffer, prefetcher);
  if (swap_bytes_ != nullptr) {
    map_tile(swap_bytes_, buffer, std::exchange(view, buffer), tile.extent());
  }
  return view;
}

template <typename Element>
void TopKOperands::gather(std::byte* base, Range rows, std::int64_t count,
                          const std::int64_t* positions, std::byte* to) const {
  const std::int64_t stride = input_.reduced().last().stride;
  for (std::int64_t row = rows.first; row < rows.end(); ++row) {
    const std::byte* from = input_.address(base, row, 0);
    for (std::int64_t i = 0; i < count; ++i, to += sizeof(Element)) {
      std::memcpy(to, from + *positions++ * stride, sizeof(Element));
    }
  }
}

void TopKOperands::write(std::span<void* const> operands, Range rows, Range ranks,
                         const std::int64_t* positions) const {
  const auto base = [&](int operand) { return static_cast<std::byte*>(operands[operand]); };
  const std::int64_t count = rows.count * ranks.count;
  alignas(cache_line) std::array<std::array<std::byte, (most_written + packet) * 8>, 2> buffers;
  TileView values{buffers[0].data(), 0, false};
  switch (input_.size()) {
    case 1: gather<std::uint8_t>(base(0), rows, ranks.count, positions, values.data); break;
    case 2: gather<std::uint16_t>(base(0), rows, ranks.count, positions, values.data); break;
    case 4: gather<std::uint32_t>(base(0), rows, ranks.count, positions, values.data); break;
    default: gather<std::uint64_t>(base(0), rows, ranks.count, positions, values.data);
  }
  std::memset(values.data + count * input_.size(), 0, packet * input_.size());
  if (swap_bytes_ != nullptr) map_tile(swap_bytes_, values, values, {1, count});
  if (widen_ != nullptr) {
    const TileView wide{buffers[1].data(), 0, false};
    map_tile(widen_, wide, std::exchange(values, wide), {1, count});
  }
  map_tile(canonical_, values, values, {1, count});

  Prefetcher idle;
  const Tile results{rows, ranks, true};
  values_.store(base(1), results, {values.data, ranks.count * values_.size(), false}, idle);
  if (indices_.size() == 8) {
    std::memcpy(values.data, positions, count * 8);
  } else {
    for (std::int64_t i = 0; i < count; ++i) {
      const auto narrow = static_cast<std::int32_t>(positions[i]);
      std::memcpy(values.data + i * 4, &narrow, 4);
    }
  }
  indices_.store(base(2), results, {values.data, ranks.count * indices_.size(), false}, idle);
}

}  // namespace treefold::cpu
