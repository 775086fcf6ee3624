// Combines two states on the host. For a few rows this takes nanoseconds, where a task would take
// most of a microsecond.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "numerics/combiner.hpp"

namespace treefold::runtime {

/// Joins the states of one fold in two blocks.
struct HostJoin {
  /// Leaves the result in `left`. It needs the default floating-point environment.
  using Kernel = void (*)(const HostJoin& join, std::byte* left, const std::byte* right);

  Kernel kernel;
  std::int64_t rows;
  std::array<std::int64_t, numerics::max_fields> offsets;  ///< Of each field's array in a block.
};

HostJoin::Kernel host_join_kernel(numerics::Combiner combiner, DType type);

}  // namespace treefold::runtime
