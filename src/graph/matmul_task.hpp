#pragma once

#include <cstdint>
#include <span>

#include "graph/task_info.hpp"

namespace treefold::graph {

/// [m, k] times [k, n], none of them 0. All three operands are dense, row-major and aligned to
/// `max_alignment`, so that a library sees the same problem wherever they came from.
struct MatmulTask {
  DType type = DType::Float32;
  std::int64_t m = 0;
  std::int64_t k = 0;
  std::int64_t n = 0;

  TaskInfo info() const;
  MatmulTask with_operands(const Dims& shape, AxisSet reduced,
                           std::span<const TensorView> operands) const;
};

}  // namespace treefold::graph
