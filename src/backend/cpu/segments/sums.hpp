// A kernel for the commonest case: sums of neighbouring segments of floats. The general kernels
// fold lines of one length, and take about 100 ns to start and finish.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu::segments {

// What one call takes at most, and the elements past its last segment that it may read.
inline constexpr std::int64_t max_summed_segments = 128;
inline constexpr std::int64_t max_summed_elements = 8192;
inline constexpr std::int64_t summing_overrun = 128;

/// Writes the tree sum of each segment, in the working type. An empty one gives -0.
using SumKernel = void (*)(const std::byte* elements, std::span<const std::int64_t> offsets,
                           std::byte* sums);

/// Null for a type that has none.
SumKernel sum_kernel(const InstructionSet& isa, DType type);

}  // namespace treefold::cpu::segments
