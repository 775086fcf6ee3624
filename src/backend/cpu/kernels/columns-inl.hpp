// What the folds across lines share, if their combiner is associative.
#if defined(TREEFOLD_COLUMNS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TREEFOLD_COLUMNS_INL
#undef TREEFOLD_COLUMNS_INL
#else
#define TREEFOLD_COLUMNS_INL
#endif

#include "backend/cpu/kernels/target-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {

/// Visits the address of a vector of `columns` in each of a tile's `lines` from line `first` on.
/// `top` is its address in line 0. Narrow tiles are tall, so the prefetcher is paced on the way
/// down.
HWY_INLINE void go_down(const std::byte* top, i64 stride, i64 first, i64 lines, i64 columns,
                        Prefetcher& prefetcher, const auto& visit) {
  constexpr i64 paced = 16;
  for (i64 start = 0, line = first; start < lines; start += paced) {
    const i64 end = std::min(lines, start + paced);
    prefetcher.pace((end - start) * columns);
    for (; line < end; ++line) {
      fetch_near(top + line * stride);
      visit(top + line * stride);
    }
  }
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
