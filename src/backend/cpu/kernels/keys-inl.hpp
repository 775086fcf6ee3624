// Compares elements of every type as packed integers of their own size.
//
// A `Ranking` turns an element's bits into a signed integer *key*, such that the wanted element has
// the greatest. So one kernel serves minima, maxima and magnitudes, and narrow floats are never
// widened.
#if defined(TREEFOLD_KEYS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TREEFOLD_KEYS_INL
#undef TREEFOLD_KEYS_INL
#else
#define TREEFOLD_KEYS_INL
#endif

#include "backend/cpu/kernels/target-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {

/// `I` is the signed integer of the element's size. Unless `zeros_tie`, a key can be turned back
/// into an element, and a NaN that does not win counts as the losing infinity.
template <typename I, bool floats, bool zeros_tie>
class RankingKeys {
 public:
  using D = Tag<I>;
  using V = hn::Vec<D>;
  static constexpr I lowest = std::numeric_limits<I>::min();
  static constexpr I highest = std::numeric_limits<I>::max();

  HWY_INLINE explicit RankingKeys(const Ranking& ranking)
      : keep_(splat(ranking.keep)),
        flip_(splat(ranking.flip)),
        greatest_(splat(floats ? ranking.greatest : ranking.ceiling)),
        nan_(splat(ranking.nan_wins ? highest
                   : zeros_tie      ? lowest
                                    : ~ranking.greatest)) {}

  HWY_INLINE V operator()(V bits) const {
    if constexpr (!floats) return hn::Xor(sizeof(I) == 1 ? capped(bits) : bits, flip_);
    const V magnitude = hn::And(bits, splat(highest));
    const V oriented = hn::Xor(zeros_tie ? bits : hn::And(bits, keep_), flip_);
    const V negative = zeros_tie ? hn::Sub(splat(0), magnitude) : hn::Not(magnitude);
    const V key = hn::IfThenElse(hn::Lt(oriented, splat(0)), negative, magnitude);
    return hn::IfThenElse(hn::Gt(magnitude, greatest_), nan_, key);
  }

  /// The inverse.
  HWY_INLINE V bits(V key) const {
    if constexpr (floats) {
      key = hn::Xor(key, hn::IfThenElseZero(hn::Lt(key, splat(0)), splat(highest)));
    }
    return hn::Xor(key, flip_);
  }

  /// The greatest key that an integer can have.
  HWY_INLINE V top() const { return (*this)(hn::Xor(splat(highest), flip_)); }

 private:
  static HWY_INLINE V splat(i64 value) { return hn::Set(D(), static_cast<I>(value)); }

  HWY_INLINE V capped(V bits) const {
    const hn::RebindToUnsigned<D> du;
    return hn::BitCast(D(), hn::Min(hn::BitCast(du, bits), hn::BitCast(du, greatest_)));
  }

  V keep_;
  V flip_;
  V greatest_;
  V nan_;
};

/// Calls `visit<I, floats>()` with the arguments that `RankingKeys` needs for `type`.
template <typename Visit>
auto with_key_type(DType type, Visit visit) {
  return with_size(size_of(type), [&]<typename U>(U) {
    using I = std::make_signed_t<U>;
    return is_float(type) ? visit.template operator()<I, true>()
                          : visit.template operator()<I, false>();
  });
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
