#include "backend/cpu/summary/tile_reader.hpp"

#include <vector>

#include "backend/cpu/cpu.hpp"

namespace treefold::cpu {
namespace {

/// The most that `strided_copy` takes.
constexpr std::size_t max_copy_axes = 8;

std::vector<CopyAxis> axes_to_dense(const TensorView& tile) {
  std::vector<CopyAxis> axes;
  std::int64_t stride = size_of(tile.dtype);
  for (int axis = tile.rank() - 1; axis >= 0; stride *= tile.shape[axis--]) {
    if (tile.shape[axis] > 1) axes.push_back({tile.shape[axis], stride, tile.byte_strides[axis]});
  }
  return axes;
}

}  // namespace

TileReader::TileReader(DType type, std::int64_t most_bytes)
    : copier_(current_set(), size_of(type)), most_bytes_(most_bytes) {}

const std::byte* TileReader::read(const TensorView& tile, const TensorView* next) {
  prefetcher_.flush();
  prefetcher_.clear();
  const bool is_dense = tile.is_contiguous() && !tile.byte_swapped;
  if (next != nullptr) {
    std::vector<CopyAxis> axes = axes_to_dense(*next);
    strided_prefetch(static_cast<const std::byte*>(next->data), axes, copier_.size, prefetcher_);
    prefetcher_.allow(Prefetcher::whole,
                      tile.size() * (is_dense ? 1 : 2));  // Copying paces it too.
  }
  return is_dense ? static_cast<const std::byte*>(tile.data) : copied(tile);
}

const std::byte* TileReader::copied(const TensorView& tile) {
  const auto* const from = static_cast<const std::byte*>(tile.data);
  if (buffer_.data() == nullptr) buffer_ = Tensor::empty({DType::UInt8, {most_bytes_}});
  auto* const to = static_cast<std::byte*>(buffer_.data());
  std::vector<CopyAxis> axes = axes_to_dense(tile);
  if (tile.byte_swapped || axes.size() > max_copy_axes) {
    copy(tile, TensorView::contiguous(to, tile.dtype, tile.shape));
  } else {
    strided_copy(copier_, to, from, axes, prefetcher_);
  }
  return to;
}

}  // namespace treefold::cpu
