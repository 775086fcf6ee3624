// The limits of the two float accumulators, and the powers of two that bring values back within
// them.
#pragma once

#include <limits>

#include "treefold/dtype.hpp"

namespace treefold::numerics {

struct FloatRange {
  double least_normal;
  double greatest;

  /// Times this, the least subnormal has a normal square. Over it, 2^63 squares of the greatest
  /// value have a finite sum. It is also the `step` of `Combiner::ScaledMul`.
  double step;
};

constexpr FloatRange range_of(DType accumulator) {
  using Single = std::numeric_limits<float>;
  using Double = std::numeric_limits<double>;
  return accumulator == DType::Float32 ? FloatRange{Single::min(), Single::max(), 0x1p96}
                                       : FloatRange{Double::min(), Double::max(), 0x1p600};
}

/// Over this, any number of finite values have a finite sum.
inline constexpr double sum_step = 0x1p64;

/// Values from this size up differ by so much, if at all, that the square does not underflow.
inline constexpr double least_safe_magnitude = 0x1p-20;

}  // namespace treefold::numerics
