// How a matrix product is cut up for the threads and the caches. None of it can change a bit.
//
// A thread takes a *tile* of the result and runs through all of k, a *slice* at a time. For each
// slice it packs the tile's columns of b into panels, and then one *band* of a's rows after
// another. A panel stays in the first-level cache while the band, in the second, passes by it.
#pragma once

#include <cstdint>
#include <string>

#include "backend/backend.hpp"
#include "backend/cpu/matmul/kernels.hpp"
#include "graph/matmul_task.hpp"

namespace treefold::cpu {

/// How the kernels get at b. With few rows, packing it would cost more than the product.
enum class MatmulRoute : std::uint8_t {
  Packed,
  StreamRows,     ///< It is dense along n, and is read in place, a few values of k at a time.
  StreamColumns,  ///< It is dense along k, and is transposed in registers.
};

struct MatmulTiling {
  MatmulRoute route = MatmulRoute::Packed;
  std::int64_t rows = 1;     ///< Of a tile.
  std::int64_t columns = 1;  ///< Of a tile; a whole number of panels.
  std::int64_t band = 1;     ///< In rows.
  std::int64_t slice = 1;    ///< In terms.
  int levels = 1;            ///< The subtrees of chains that a result may hold at once.
  int threads = 1;
};

/// The same product with a and b changing places, if that fills the vectors better.
bool prefers_transposed(const graph::MatmulTask& task, const MatmulKernels& kernels);
graph::MatmulTask transposed(graph::MatmulTask task);

MatmulTiling choose_tiling(const graph::MatmulTask& task, const backend::TuningConfig& config,
                           const MatmulKernels& kernels);

/// If the result is too small to give each thread a tile of a good size, k is cut into *splits*,
/// each a subtree of chains. This gives the terms in one, or all of k.
std::int64_t choose_split(const graph::MatmulTask& task, const MatmulTiling& unsplit);

std::string to_string(const MatmulTiling& tiling);

}  // namespace treefold::cpu
