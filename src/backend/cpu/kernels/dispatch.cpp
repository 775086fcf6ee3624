// Lists the instruction sets. Each executable keeps its own, so Highway's global choice is unused.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/dispatch.cpp"
#include <hwy/foreach_target.h>

#include <vector>

#include "backend/cpu/kernels/target-inl.hpp"
#include "numerics/types.hpp"

namespace treefold::cpu::HWY_NAMESPACE {

void add_if_supported(std::vector<InstructionSet>& sets) {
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
  sets.push_back({name, static_cast<int>(4 * lanes_of<Tag<f32>>), find_map, find_convert,
                  find_swap_bytes, run_chain, find_copy, find_shuffle, write_sequence, find_fold,
                  find_tree, find_integer_sum, find_extremum, find_bounds, find_zero_count,
                  find_any, find_filter, find_fma_kernels, find_group_kernels});
}

}  // namespace treefold::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace treefold::cpu {

std::span<const InstructionSet> supported_instruction_sets() {
  using Add = void (*)(std::vector<InstructionSet>&);
  static const std::vector<InstructionSet> sets = [] {
    std::vector<InstructionSet> found;
    for (const Add add :
         {Add{HWY_CHOOSE_AVX3(add_if_supported)}, Add{HWY_CHOOSE_AVX2(add_if_supported)},
          Add{HWY_CHOOSE_NEON(add_if_supported)}, Add{HWY_CHOOSE_FALLBACK(add_if_supported)}}) {
      if (add != nullptr) add(found);
    }
    return found;
  }();
  return sets;
}

Ranking ranking_for(DType type, bool largest) {
  const auto sign = static_cast<std::int64_t>(std::uint64_t{1} << (8 * size_of(type) - 1));
  if (!is_float(type)) return {.flip = (is_signed_integer(type) ? 0 : sign) ^ (largest ? 0 : -1)};

  return {.flip = largest ? 0 : sign,
          .greatest = static_cast<std::int64_t>(numerics::greatest_magnitude_bits(type))};
}

}  // namespace treefold::cpu
#endif
