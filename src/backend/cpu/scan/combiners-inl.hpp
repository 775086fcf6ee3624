// The arithmetic of scans, on vectors. Each combiner has a `State`, which holds the bits of its
// fields as vectors of integers, and these steps:
//
//   enter, leave   from elements to states, and back
//   join_ordered   joins a total to the state after it, in the fields that must follow the tree
//   join_free      the same in the other fields, whose carries can be joined to each other first
//   settle         prepares a total for the stack
#if defined(TREEFOLD_SCAN_COMBINERS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TREEFOLD_SCAN_COMBINERS_INL
#undef TREEFOLD_SCAN_COMBINERS_INL
#else
#define TREEFOLD_SCAN_COMBINERS_INL
#endif

#include "backend/cpu/kernels/target-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE::scans {

/// Vectors of the float `T`, and of the integers of its size.
template <typename T>
struct Lanes {
  using Bits = hwy::MakeSigned<T>;
  using D = Tag<Bits>;
  using V = hn::Vec<D>;
  using Floats = hn::Vec<Tag<T>>;

  static HWY_INLINE V integer(i64 value) { return hn::Set(D(), static_cast<Bits>(value)); }
  static HWY_INLINE Floats number(T value) { return hn::Set(Tag<T>(), value); }
  static HWY_INLINE Floats floats(V bits) { return hn::BitCast(Tag<T>(), bits); }
  static HWY_INLINE V bits(Floats values) { return hn::BitCast(D(), values); }
};

/// The steps of a combiner whose state is its element, where it has none of its own.
template <typename T>
struct OneField : Lanes<T> {
  using V = typename Lanes<T>::V;
  using State = std::array<V, 1>;
  static constexpr i64 vectors = 8;          ///< In a group.
  static constexpr std::size_t varying = 1;  ///< The fields that differ within a group.

  static HWY_INLINE State enter(V x, const Ranking& /*ranking*/) { return {x}; }
  static HWY_INLINE V leave(State s, const Ranking& /*ranking*/) { return s[0]; }
  static HWY_INLINE State join_ordered(State /*total*/, State s) { return s; }
  static HWY_INLINE State join_free(State /*total*/, State s) { return s; }
  static HWY_INLINE State settle(State s) { return s; }
};

template <typename T>
struct FloatSum : OneField<T> {
  using L = Lanes<T>;
  using State = typename OneField<T>::State;

  static HWY_INLINE State identity() { return {L::bits(L::number(-T{0}))}; }
  static HWY_INLINE State join_ordered(State total, State s) {
    return {L::bits(hn::Add(L::floats(total[0]), L::floats(s[0])))};
  }
};

struct IntegerSum : OneField<f64> {
  static HWY_INLINE State identity() { return {integer(0)}; }
  static HWY_INLINE State join_free(State total, State s) { return {hn::Add(total[0], s[0])}; }
};

struct IntegerProduct : OneField<f64> {
  static HWY_INLINE State identity() { return {integer(1)}; }
  static HWY_INLINE State join_free(State total, State s) { return {hn::Mul(total[0], s[0])}; }
};

/// Any minimum or maximum of elements as large as `T`, as the maximum of their keys.
template <typename T>
struct Extremum : OneField<T> {
  using L = Lanes<T>;
  using V = typename L::V;
  using State = typename OneField<T>::State;
  using Limits = std::numeric_limits<typename L::Bits>;

  /// The bits of a float that hold its magnitude, or none for an integer.
  static HWY_INLINE V magnitude(const Ranking& ranking) {
    return L::integer(ranking.greatest != 0 ? Limits::max() : 0);
  }

  /// Puts negative floats in the order of integers, or back.
  static HWY_INLINE V mirrored(V x, const Ranking& ranking) {
    return hn::Xor(x, hn::And(hn::BroadcastSignBit(x), magnitude(ranking)));
  }

  /// A NaN gets the greatest key, which stands for a NaN whichever way the ranking flips.
  static HWY_INLINE State enter(V x, const Ranking& ranking) {
    const auto is_nan = hn::Gt(hn::And(x, magnitude(ranking)), L::integer(ranking.greatest));
    const V key = mirrored(hn::Xor(x, L::integer(ranking.flip)), ranking);
    return {hn::IfThenElse(is_nan, L::integer(Limits::max()), key)};
  }
  static HWY_INLINE V leave(State s, const Ranking& ranking) {
    return hn::Xor(mirrored(s[0], ranking), L::integer(ranking.flip));
  }
  static HWY_INLINE State identity() { return {L::integer(Limits::min())}; }
  static HWY_INLINE State join_free(State total, State s) { return {hn::Max(total[0], s[0])}; }
};

/// The range rule of `prod`, without a test at each multiplication. An element is split into a
/// fraction from 1 to 2 and an exponent, and so is each total on the stack. A group's fractions and
/// its carries are too few to overflow. The plain product is kept for subnormal results.
template <typename T>
struct FloatProduct : Lanes<T> {
  using L = Lanes<T>;
  using V = typename L::V;
  using Floats = typename L::Floats;
  using Limits = std::numeric_limits<T>;

  /// A long row's exponent outgrows 32 bits, so totals move all but `low_bits` of it to `high`.
  enum Field : std::uint8_t { Fraction, Plain, Exponent, High };
  using State = std::array<V, 4>;
  static constexpr i64 vectors = 4;
  static constexpr std::size_t varying = High;
  static constexpr int low_bits = 20;
  static constexpr int fraction_bits = Limits::digits - 1;
  static constexpr int bias = Limits::max_exponent - 1;

  static HWY_INLINE State identity() {
    return {L::bits(L::number(1)), L::bits(L::number(1)), L::integer(0), L::integer(0)};
  }

  static HWY_INLINE State enter(V x, const Ranking& /*ranking*/) {
    const auto is_small = hn::Lt(hn::Abs(L::floats(x)), L::number(Limits::min()));
    const Floats scale = hn::IfThenElse(is_small, L::number(0x1p64), L::number(1));
    const V exponent =
        hn::IfThenElseZero(hn::RebindMask(typename L::D(), is_small), L::integer(-64));
    return normalised({L::bits(hn::Mul(L::floats(x), scale)), x, exponent, L::integer(0)});
  }

  static HWY_INLINE State join_ordered(State total, State s) {
    s[Fraction] = L::bits(hn::Mul(L::floats(total[Fraction]), L::floats(s[Fraction])));
    s[Plain] = L::bits(hn::Mul(L::floats(total[Plain]), L::floats(s[Plain])));
    return s;
  }

  static HWY_INLINE State join_free(State total, State s) {
    s[Exponent] = hn::Add(total[Exponent], s[Exponent]);
    s[High] = hn::Add(total[High], s[High]);
    return s;
  }

  static HWY_INLINE State settle(State s) {
    s = normalised(s);
    s[High] = hn::Add(s[High], hn::ShiftRight<low_bits>(s[Exponent]));
    s[Exponent] = hn::And(s[Exponent], L::integer((1 << low_bits) - 1));
    return s;
  }

  /// It scales in two steps, of which only the second can round. ops/sums.cpp explains the rest.
  static HWY_INLINE V leave(State s, const Ranking& /*ranking*/) {
    const V high = hn::ShiftLeft<low_bits>(clamped(s[High], -512, 512));
    const V exponent = clamped(hn::Add(high, s[Exponent]), 2 - 2 * bias, 2 * bias);
    const V half = hn::ShiftRight<1>(exponent);
    const Floats nearly = hn::Mul(L::floats(s[Fraction]), power_of_two(half));
    const Floats rest = power_of_two(hn::Sub(exponent, half));
    const Floats product = hn::Mul(nearly, rest);

    const Floats plain = L::floats(s[Plain]);
    const auto may_stand =
        hn::And(hn::Le(hn::Abs(product), L::number(Limits::min())), is_not_zero(plain));
    if (HWY_LIKELY(hn::AllFalse(Tag<T>(), may_stand))) return L::bits(product);
    const auto is_near = hn::Le(hn::Abs(hn::Sub(plain, product)), L::number(Limits::denorm_min()));
    const auto is_subnormal = is_not_zero(hn::Mul(nearly, hn::Add(rest, rest)));
    return L::bits(
        hn::IfThenElse(hn::And(may_stand, hn::And(is_near, is_subnormal)), plain, product));
  }

 private:
  static HWY_INLINE hn::Mask<Tag<T>> is_not_zero(Floats x) {
    return hn::Gt(hn::Abs(x), L::number(0));
  }

  static HWY_INLINE V clamped(V x, i64 least, i64 greatest) {
    return hn::Min(hn::Max(x, L::integer(least)), L::integer(greatest));
  }

  static HWY_INLINE Floats power_of_two(V exponent) {
    return L::floats(hn::ShiftLeft<fraction_bits>(hn::Add(exponent, L::integer(bias))));
  }

  /// The fraction is not subnormal. Zeros, infinities and NaNs stay, whatever their exponent.
  static HWY_INLINE State normalised(State s) {
    const hn::RebindToUnsigned<typename L::D> du;
    const V mask = L::bits(L::number(Limits::infinity()));
    const V field = hn::And(s[Fraction], mask);
    const auto stays = hn::Or(hn::Eq(field, L::integer(0)), hn::Eq(field, mask));
    const V fraction = hn::Or(hn::Xor(s[Fraction], field), L::bits(L::number(1)));
    const V biased =
        hn::BitCast(typename L::D(), hn::ShiftRight<fraction_bits>(hn::BitCast(du, field)));
    s[Fraction] = hn::IfThenElse(stays, s[Fraction], fraction);
    s[Exponent] = hn::Add(s[Exponent], hn::Sub(biased, L::integer(bias)));
    return s;
  }
};

}  // namespace treefold::cpu::HWY_NAMESPACE::scans
HWY_AFTER_NAMESPACE();

#endif
