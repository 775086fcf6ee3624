#pragma once

#include <cstdint>

#include "graph/matmul_task.hpp"
#include "treefold/options.hpp"

namespace treefold::ops {

/// All that decides the bits of a matrix product, besides its operands.
struct MatmulArithmetic {
  graph::MatmulStep step = graph::MatmulStep::Fma;
  DType accumulator = DType::Float32;
  DType result = DType::Float32;
  std::int64_t block = 1;

  /// What `block` must be a multiple of.
  std::int64_t block_unit() const {
    return step == graph::MatmulStep::Group ? graph::group_size : 1;
  }
};

/// For factors of type `input`. Throws if `dtype`, `accumulate` or `block` cannot go with it.
MatmulArithmetic matmul_arithmetic(DType input, const ReduceOptions& options);

struct GradientRule;
extern const GradientRule matmul_gradient;

}  // namespace treefold::ops
