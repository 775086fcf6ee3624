// The inner loops of exact sums, compiled once for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/kernels/kernels.hpp"
#include "numerics/exact.hpp"

namespace treefold::cpu {

/// They work on dense runs of up to `max_terms` elements, with any alignment, and read no further.
struct ExactKernels {
  static constexpr std::int64_t max_terms = 2048;

  /// Both pace the prefetcher by about twice `count`.
  void (*add)(numerics::ExactAccumulator& sum, const std::byte* x, std::int64_t count,
              Prefetcher& prefetcher);
  void (*add_products)(numerics::ExactAccumulator& sum, const std::byte* x, const std::byte* y,
                       std::int64_t count, Prefetcher& prefetcher);

  /// Copies `x`, with 0 where `mask` is false and, if asked, for each NaN. Gives how many elements
  /// it kept. `mask` may be null, and `to` may be `x`.
  std::int64_t (*select)(std::byte* to, const std::byte* x, const std::byte* mask, bool skips_nan,
                         std::int64_t count);
};

/// For float32, float64, int64 or uint64.
ExactKernels exact_kernels(const InstructionSet& isa, DType type);

}  // namespace treefold::cpu
