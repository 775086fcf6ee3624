// How a kind of task gets kernels of its own for an instruction set. Its kernel file defines a
// function in `HWY_NAMESPACE`, which Highway compiles once for each, and ends with:
//
//     #if HWY_ONCE
//     Kernels kernels_for(const InstructionSet& isa) { return TREEFOLD_CHOOSE(isa, find_kernels)();
//     } #endif
#pragma once

#include <array>

// The NEON that every 64-bit Arm processor has.
#ifdef HWY_NEON_WITHOUT_AES
#define TREEFOLD_CHOOSE_NEON HWY_CHOOSE_NEON_WITHOUT_AES
#else
#define TREEFOLD_CHOOSE_NEON HWY_CHOOSE_NEON
#endif

/// The copies of a function, in the order of `InstructionSet::target`. Those that this build lacks
/// are null.
#define TREEFOLD_COPIES(function)                                                           \
  (std::array<decltype(HWY_CHOOSE_FALLBACK(function)), 4>{                                  \
      HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function), TREEFOLD_CHOOSE_NEON(function), \
      HWY_CHOOSE_FALLBACK(function)})

#define TREEFOLD_CHOOSE(isa, function) (TREEFOLD_COPIES(function)[(isa).target])
