// Groups of ops, and shapes that lead to each kind of schedule.
#pragma once

#include <array>
#include <vector>

#include "problem.hpp"
#include "support/op_traits.hpp"

namespace treefold::test {

constexpr bool is_norm_layer(Reduction op) {
  return op == Reduction::RmsNorm || op == Reduction::LayerNorm;
}
inline bool takes_where(Reduction op) { return takes(op, "where"); }
inline bool takes_skip_nan(Reduction op) { return takes(op, "skip_nan"); }

struct Kernel {
  Reduction op;
  DType dtype;
};

/// Ops and types that between them show every way in which kernels differ: in whether order and
/// position matter, in element size, and in the number of passes.
inline constexpr std::array<Kernel, 8> distinct_kernels{{{Reduction::Sum, DType::Float32},
                                                         {Reduction::ArgMax, DType::Float32},
                                                         {Reduction::Var, DType::Float32},
                                                         {Reduction::Softmax, DType::Float32},
                                                         {Reduction::Mean, DType::Float64},
                                                         {Reduction::LogSumExp, DType::BFloat16},
                                                         {Reduction::MinMax, DType::Float16},
                                                         {Reduction::Sum, DType::Int8}}};

struct Geometry {
  Dims shape;
  std::int64_t axis;
};

inline const std::vector<Geometry> small_geometries{
    {{67, 5}, 1},     // Short rows.
    {{5, 1104}, 1},   // Aligned rows.
    {{131, 48}, 0},   // Columns.
    {{3, 301, 3}, 1}  // Narrow columns.
};

/// Long enough to be split between blocks or threads.
inline const std::vector<Geometry> long_geometries{{{1, 70'001}, 1}, {{9001, 8}, 0}};

/// A case of one kernel. Narrow floats give float32, which hides no error behind its rounding.
inline Case case_of(const Kernel& kernel, const Dims& shape, const Axes& axes,
                    const Storage& storage = {}) {
  Case test_case{kernel.op, kernel.dtype, shape, {.axes = axes}, storage};
  if (kernel.dtype == DType::BFloat16) test_case.options.dtype = DType::Float32;
  return test_case;
}

}  // namespace treefold::test
