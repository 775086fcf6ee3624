// The limits of the two float accumulators, and the powers of two by which ops scale a row that
// would otherwise overflow or underflow. See "Range" in docs/numerics.md.
#pragma once

#include <limits>

#include "treefold/dtype.hpp"

namespace treefold::numerics {

struct FloatRange {
  double least_normal;
  double greatest;

  /// The scale for sums of squares. Multiplied by it, the least subnormal has a normal square.
  /// Divided by it, 2^63 copies of the greatest value have a finite sum of squares. It is also the
  /// `step` of `Combiner::ScaledMul`.
  double step;
};

constexpr FloatRange range_of(DType accumulator) {
  using Single = std::numeric_limits<float>;
  using Double = std::numeric_limits<double>;
  return accumulator == DType::Float32 ? FloatRange{Single::min(), Single::max(), 0x1p96}
                                       : FloatRange{Double::min(), Double::max(), 0x1p600};
}

/// The scale for plain sums. Divided by it, any number of finite values have a finite sum.
inline constexpr double sum_step = 0x1p64;

/// If two values of at least this magnitude differ at all, their squared difference
/// cannot underflow.
inline constexpr double least_safe_magnitude = 0x1p-20;

}  // namespace treefold::numerics
