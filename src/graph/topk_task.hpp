#pragma once

#include <cstdint>
#include <span>

#include "graph/layout.hpp"

namespace treefold::graph {

/// Sorted selection along one axis. NaN is the greatest value, -0 equals +0, and among equals the
/// lowest index comes first. A value is its element, but a NaN is the canonical one.
struct TopKTask {
  DType type = DType::Float32;        ///< Of the input.
  DType value_type = DType::Float32;  ///< The same, but float32 for float8.
  DType index_type = DType::Int64;    ///< Int32 or Int64.
  std::int64_t k = 1;                 ///< From 1 to the length.
  bool largest = true;
  /// One reduced axis. Operands are the input, the values and the indices; the results step along
  /// their `k` elements by their reduced stride.
  Layout layout;

  TaskInfo info() const;
  TopKTask with_operands(const Dims& shape, AxisSet reduced,
                         std::span<const TensorView> operands) const;
};

/// `operands` are the input, the values and the indices, which differ in shape only along
/// `reduced`. That holds at most one axis, along which the results' length is k.
TopKTask make_topk_task(std::span<const TensorView> operands, AxisSet reduced, bool largest);

}  // namespace treefold::graph
