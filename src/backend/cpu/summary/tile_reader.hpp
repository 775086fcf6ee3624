#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/layout/strided_copy.hpp"
#include "treefold/tensor.hpp"

namespace treefold::cpu {

/// Gives one thread's tiles as dense, row-major elements in the native byte order.
class TileReader {
 public:
  TileReader(DType type, std::int64_t most_bytes);

  /// The elements of `tile`, where they lie or in a buffer that the next call overwrites. `next`,
  /// if there is one, is fetched while a kernel paces `prefetcher()` through as many elements.
  const std::byte* read(const TensorView& tile, const TensorView* next);

  Prefetcher& prefetcher() { return prefetcher_; }

 private:
  const std::byte* copied(const TensorView& tile);

  Copier copier_;
  std::int64_t most_bytes_;
  Tensor buffer_;
  Prefetcher prefetcher_;
};

}  // namespace treefold::cpu
