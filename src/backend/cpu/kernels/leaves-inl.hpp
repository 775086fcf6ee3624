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

/// A place in a tile, in each of a fold's `count` sources.
template <std::size_t count>
struct Place {
  std::array<const std::byte*, count> data;
  std::array<i64, count> line;  ///< Bytes between lines.
  i64 lead;                     ///< As in `FoldArgs`.

  static HWY_INLINE Place start_of(const FoldArgs& args) {
    Place place;
    place.lead = args.lead;
    for (std::size_t i = 0; i < count; ++i) {
      place.data[i] = args.in[i].data;
      place.line[i] = args.in[i].line;
    }
    return place;
  }

  HWY_INLINE Place right(i64 bytes) const {
    Place place = *this;
    for (const std::byte*& at : place.data) at += bytes;
    return place;
  }

  HWY_INLINE void prefetch() const {
    for (const std::byte* at : data) fetch_ahead(at, lead);
  }

  HWY_INLINE Place down(i64 lines) const {
    Place place = *this;
    for (std::size_t i = 0; i < count; ++i) place.data[i] += lines * line[i];
    return place;
  }
};

template <Tree tree, DType source, typename Accumulator>
struct Leaves {
  using T = Accumulator;
  static constexpr bool is_sum =
      tree != Tree::Product && tree != Tree::Moments && tree != Tree::MomentsOfNumbers;
  using N = Nodes<is_sum ? Tree::Sum : tree, T>;
  using D = Tag<T>;
  using V = hn::Vec<D>;
  using At = Place<tree == Tree::SumOfProducts ? 2 : 1>;
  static constexpr i64 size = size_of(source);
  static constexpr bool has_twins = source == DType::BFloat16;

  static HWY_INLINE N load_one(At at) {
    const V x = elements(at.data.front());
    return of(x, tree == Tree::SumOfProducts ? elements(at.data.back()) : x);
  }

  static HWY_INLINE Twins<N> load_twins(At at) {
    const auto x = twin_elements(at.data.front());
    const auto y = tree == Tree::SumOfProducts ? twin_elements(at.data.back()) : x;
    return {of(x[0], y[0]), of(x[1], y[1])};
  }

 private:
  /// With one source, `y` is `x`.
  static HWY_INLINE N of(V x, V y) {
    if constexpr (tree == Tree::SumOfSquares || tree == Tree::SumOfProducts) x = hn::Mul(x, y);
    if constexpr (tree == Tree::SumOfNumbers) {
      x = hn::IfThenElse(hn::Eq(x, x), x, hn::SignBit(D()));
    }
    return N::leaves(x);
  }

  static HWY_INLINE V elements(const std::byte* data) {
    if constexpr (size == sizeof(T)) return load_in_order(D(), data);
    return load_widened<source>(D(), data);
  }

  /// Neighbours in bfloat16 share a 32-bit lane.
  static HWY_INLINE std::array<V, 2> twin_elements(const std::byte* data) {
    const auto bits = load_in_order(Tag<u32>(), data);
    const auto odd = hn::And(bits, hn::Set(Tag<u32>(), 0xffff0000U));
    return {hn::BitCast(D(), hn::ShiftLeft<16>(bits)), hn::BitCast(D(), odd)};
  }
};

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
