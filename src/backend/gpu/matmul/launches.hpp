// The launches of one product: packing a and b if need be, multiplying, and joining splits.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backend/gpu/driver.hpp"
#include "backend/gpu/matmul/tiling.hpp"
#include "backend/gpu/place.hpp"

namespace treefold::gpu::matmul {

using i64 = std::int64_t;
#include "backend/gpu/matmul/kernels/parameters.inc"
#include "graph/matmul_task.hpp"

/// The pointers that every kernel takes, in order.
enum Slot : std::uint8_t { A, B, Bias, Result, Partials, Nodes, SlotCount };

struct KernelLaunch {
  std::string source;
  Launch launch;
  std::array<Place, SlotCount> pointers{};
  Parameters parameters{};
  /// For the tensor cores: a, b, and the result if the copy engine stores it.
  std::vector<BoxedTensor> boxed{};
};

struct Launches {
  std::vector<KernelLaunch> kernels;
  std::int64_t workspace_bytes = 0;
};

/// Whether a and b are copied before a kernel with this tile reads them.
std::array<bool, 2> needs_packing(const graph::MatmulTask& task, const Tile& tile);

Launches plan_launches(const graph::MatmulTask& task, const Tiling& tiling,
                       const Capabilities& capabilities);

}  // namespace treefold::gpu::matmul
