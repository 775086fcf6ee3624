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
#include "backend/cpu/scan/kernels.hpp"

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
  static constexpr i64 most_positions = longest_scan_group;  ///< In a group.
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
///
/// Most groups are *tame*: the plain products of their prefixes are so near 1 that any quotient of
/// two is normal. Every subtree is such a quotient, so those products can serve as the fractions.
template <typename T>
struct FloatProduct : Lanes<T> {
  using L = Lanes<T>;
  using V = typename L::V;
  using Floats = typename L::Floats;
  using Mask = hn::Mask<typename L::D>;
  using Limits = std::numeric_limits<T>;

  /// A long row's exponent outgrows 32 bits, so totals move all but `low_bits` of it to `high`.
  enum Field : std::uint8_t { Fraction, Plain, Exponent, High };
  using State = std::array<V, 4>;
  static constexpr i64 most_positions = 64;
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

  /// A power of two as two factors, of which only the second can round a result.
  struct Scale {
    Floats first;
    Floats second;

    HWY_INLINE V times(V fraction) const {
      return L::bits(hn::Mul(hn::Mul(L::floats(fraction), first), second));
    }

    /// As in ops/sums.cpp, that includes what is at least half way from 0 to a subnormal.
    HWY_INLINE Mask makes_subnormal(V fraction) const {
      const Floats twice = hn::Mul(hn::Mul(L::floats(fraction), first), hn::Add(second, second));
      return hn::And(is_within(times(fraction), 0, Limits::min()),
                     is_within(L::bits(twice), Limits::denorm_min(), Limits::max()));
    }
  };

  /// It also serves other fractions, if they are finite wherever that of `s` is.
  static HWY_INLINE Scale scale_of(State s) {
    const V high = hn::ShiftLeft<low_bits>(clamped(s[High], -512, 512));
    const V exponent = clamped(hn::Add(high, s[Exponent]), 2 - 2 * bias, 2 * bias);
    const V half = hn::ShiftRight<1>(exponent);
    // A long product is often far below every float, and subnormal steps on the way would be slow.
    const Mask vanishes = hn::And(hn::Eq(exponent, L::integer(2 - 2 * bias)),
                                  is_within(s[Fraction], 0, Limits::max()));
    return {L::floats(hn::IfThenZeroElse(vanishes, L::bits(power_of_two(half)))),
            power_of_two(hn::Sub(exponent, half))};
  }

  /// ops/sums.cpp explains when the plain product stands.
  static HWY_INLINE V leave(State s, const Ranking& /*ranking*/) {
    const Scale scale = scale_of(s);
    const V product = scale.times(s[Fraction]);
    const V difference = L::bits(hn::Sub(L::floats(s[Plain]), L::floats(product)));
    const Mask is_near =
        hn::AndNot(is_within(s[Plain], 0, 0), is_within(difference, 0, Limits::denorm_min()));
    return hn::IfThenElse(hn::And(scale.makes_subnormal(s[Fraction]), is_near), s[Plain], product);
  }

  struct PlainProduct : OneField<T> {
    using State = typename OneField<T>::State;

    static HWY_INLINE State identity() { return {L::bits(L::number(1))}; }
    static HWY_INLINE State join_ordered(State total, State s) {
      return {L::bits(hn::Mul(L::floats(total[0]), L::floats(s[0])))};
    }
  };

  static HWY_INLINE Mask is_tame(V product) {
    // Products more often shrink than grow, so most of float32's range goes to that.
    if constexpr (sizeof(T) == 4)
      return is_within(product, 0x1p-100F, 0x1p24F);
    else
      return is_within(product, 0x1p-500, 0x1p500);
  }
  static HWY_INLINE State of_tame(V product) {
    return {product, product, L::integer(0), L::integer(0)};
  }

 private:
  /// Of a float's magnitude.
  static HWY_INLINE Mask is_within(V x, T least, T greatest) {
    const Floats size = hn::Abs(L::floats(x));
    const auto is_low = hn::Le(size, L::number(greatest));
    return hn::RebindMask(typename L::D(),
                          least > 0 ? hn::And(is_low, hn::Ge(size, L::number(least))) : is_low);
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
