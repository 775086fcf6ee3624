// Measures the elementary functions against the C library's functions of a wider type.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace treefold::test {

/// The largest error seen, in units in the last place of the true result. A correctly rounded
/// result counts as 0, and a wrong NaN, infinity or sign as infinite.
struct WorstError {
  double ulps = 0;
  double input = 0;

  void include(const WorstError& other) {
    if (other.ulps > ulps) *this = other;
  }
};

struct ElementaryFunction {
  std::string_view name;
  /// Tries the float32 bit patterns `first`, `first + step` and so on.
  WorstError (*sweep_float32)(std::uint64_t first, std::uint64_t step);
  /// Tries `count` seeded inputs: bit patterns, and values from where the function varies.
  WorstError (*sample_float64)(std::uint64_t seed, std::int64_t count);
};

std::span<const ElementaryFunction> elementary_functions();

}  // namespace treefold::test
