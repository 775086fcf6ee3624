// Lists the instruction sets. Each executable keeps its own, so Highway's global choice is unused.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/dispatch.cpp"
#include <hwy/foreach_target.h>

#include <vector>

#include "backend/cpu/kernels/target-inl.hpp"
#include "numerics/types.hpp"

namespace treefold::cpu::HWY_NAMESPACE {

void add_if_supported(std::vector<InstructionSet>& sets, int target) {
#if HWY_TARGET == HWY_AVX3
  if (!__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512bw"))
    return;
#elif HWY_TARGET == HWY_AVX2
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2"))
    return;
#endif
  constexpr std::string_view name = HWY_TARGET == HWY_AVX3     ? "avx512"
                                    : HWY_TARGET == HWY_AVX2   ? "avx2"
                                    : HWY_TARGET == HWY_SCALAR ? "portable"
                                                               : "neon";
  sets.push_back({target, name, static_cast<int>(4 * lanes_of<Tag<f32>>), find_map, find_convert,
                  find_swap_bytes, run_chain, find_copy, stream_lines, find_shuffle, write_sequence,
                  find_fold, find_tree, find_integer_sum, find_extremum, find_bounds, find_count,
                  find_search});
}

}  // namespace treefold::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace treefold::cpu {

static_assert(!HWY_ARCH_ARM_A64 || HWY_STATIC_TARGET != HWY_SCALAR, "this build lacks NEON");

std::span<const InstructionSet> supported_instruction_sets() {
  static const std::vector<InstructionSet> sets = [] {
    std::vector<InstructionSet> found;
    const auto adders = TREEFOLD_COPIES(add_if_supported);
    for (int target = 0; target < std::ssize(adders); ++target) {
      if (adders[target] != nullptr) adders[target](found, target);
    }
    return found;
  }();
  return sets;
}

Ranking ranking_for(DType type, bool largest) {
  const auto sign = static_cast<std::int64_t>(std::uint64_t{1} << (8 * size_of(type) - 1));
  if (!is_float(type)) {
    Ranking ranking{.flip = (is_signed_integer(type) ? 0 : sign) ^ (largest ? 0 : -1)};
    if (type == DType::Bool) ranking.ceiling = 1;
    return ranking;
  }
  return {.flip = largest ? 0 : sign,
          .greatest = static_cast<std::int64_t>(numerics::greatest_magnitude_bits(type))};
}

}  // namespace treefold::cpu
#endif
