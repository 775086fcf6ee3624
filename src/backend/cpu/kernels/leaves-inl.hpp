// Loads the leaves of a tree from floats, which may be narrower than its accumulator.
#if defined(TREEFOLD_LEAVES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TREEFOLD_LEAVES_INL
#undef TREEFOLD_LEAVES_INL
#else
#define TREEFOLD_LEAVES_INL
#endif

#include "backend/cpu/kernels/nodes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {

template <Tree tree, DType source, typename Accumulator>
struct Leaves {
  using T = Accumulator;
  using N = Nodes<tree == Tree::SumOfSquares ? Tree::Sum : tree, T>;
  using D = Tag<T>;
  using V = hn::Vec<D>;
  static constexpr i64 size = size_of(source);
  static constexpr bool has_twins = source == DType::BFloat16;

  static HWY_INLINE N of(V x) {
    return {tree == Tree::SumOfSquares ? hn::Mul(x, x) : x, hn::Zero(D())};
  }

  static HWY_INLINE N load_one(const std::byte* data) {
    if constexpr (size == sizeof(T)) return of(load_in_order(D(), data));
    return of(load_widened<source>(D(), data));
  }

  /// Neighbours in bfloat16 share a 32-bit lane.
  static HWY_INLINE Twins<N> load_twins(const std::byte* data) {
    const auto bits = load_in_order(Tag<u32>(), data);
    const auto odd = hn::And(bits, hn::Set(Tag<u32>(), 0xffff0000U));
    return {of(hn::BitCast(D(), hn::ShiftLeft<16>(bits))), of(hn::BitCast(D(), odd))};
  }
};

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
