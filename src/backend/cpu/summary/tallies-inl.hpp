// Finds the `Tally` of a block of dense elements among their bits, as integers of the element's own
// size.
#if defined(TREEFOLD_TALLIES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TREEFOLD_TALLIES_INL
#undef TREEFOLD_TALLIES_INL
#else
#define TREEFOLD_TALLIES_INL
#endif

#include <algorithm>

#include "backend/cpu/kernels/target-inl.hpp"
#include "backend/cpu/summary/summary.hpp"
#include "numerics/types.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {

template <typename U>
constexpr U sign_bit = U{1} << (8 * sizeof(U) - 1);

template <typename U>
HWY_INLINE U key_of_float(U bits) {
  return bits ^ (bits >= sign_bit<U> ? static_cast<U>(~U{0}) : sign_bit<U>);
}

/// Of some elements' bits, after an exclusive or with a constant.
template <typename U>
struct BitExtremes {
  U least;
  U greatest;
  U greatest_signed;
  i64 zeros;  ///< The elements that had none of the bits in `magnitude`.
};

template <typename U, U flip>
HWY_NOINLINE BitExtremes<U> bit_extremes(const std::byte* data, i64 count, U magnitude) {
  using S = std::make_signed_t<U>;
  using D = hn::ScalableTag<U>;
  constexpr i64 lanes = lanes_of<D>;
  const hn::RebindToSigned<D> ds;
  auto least = hn::Set(D(), static_cast<U>(get<U>(data) ^ flip));
  auto greatest = least;
  auto greatest_signed = hn::BitCast(ds, least);
  i64 zeros = 0;
  // Two vectors at a time halve the chains of dependent instructions.
  const auto take = [&](hn::Vec<D> a, hn::Vec<D> b) HWY_ATTR {
    a = hn::Xor(a, hn::Set(D(), flip));
    b = hn::Xor(b, hn::Set(D(), flip));
    least = hn::Min(least, hn::Min(a, b));
    greatest = hn::Max(greatest, hn::Max(a, b));
    greatest_signed = hn::Max(greatest_signed, hn::Max(hn::BitCast(ds, a), hn::BitCast(ds, b)));
  };
  const auto count_zeros = [&](hn::Vec<D> bits, i64 skipped) HWY_ATTR {
    const auto is_zero = hn::Eq(hn::And(bits, hn::Set(D(), magnitude)), hn::Zero(D()));
    zeros += static_cast<i64>(
        hn::CountTrue(D(), skipped == 0 ? is_zero : hn::AndNot(hn::FirstN(D(), skipped), is_zero)));
  };
  i64 done = 0;
  for (; done + 2 * lanes <= count; done += 2 * lanes) {
    const auto a = load(D(), data, done);
    const auto b = load(D(), data, done + lanes);
    take(a, b);
    count_zeros(a, 0);
    count_zeros(b, 0);
  }
  while (done < count) {
    // The last vector overlaps the one before. With less than a vector, elements come one by one.
    const i64 fresh = count < lanes ? 1 : std::min(lanes, count - done);
    const auto bits =
        count < lanes ? hn::Set(D(), get<U>(data, done)) : load(D(), data, done + fresh - lanes);
    take(bits, bits);
    count_zeros(bits, lanes - fresh);
    done += fresh;
  }

  // Highway has no reductions of bytes, and the compiler vectorises this one.
  std::array<U, lanes> lows;
  std::array<U, lanes> highs;
  std::array<S, lanes> signed_highs;
  hn::StoreU(least, D(), lows.data());
  hn::StoreU(greatest, D(), highs.data());
  hn::StoreU(greatest_signed, ds, signed_highs.data());
  U low = std::numeric_limits<U>::max();
  U high = 0;
  S signed_high = std::numeric_limits<S>::min();
  TREEFOLD_KEEP_LOOP
  for (i64 lane = 0; lane < lanes; ++lane) {
    low = std::min(low, lows[lane]);
    high = std::max(high, highs[lane]);
    signed_high = std::max(signed_high, signed_highs[lane]);
  }
  return {low, high, static_cast<U>(signed_high), zeros};
}

/// Tallies all but the zeros of floats among which some magnitude is at least `least_bad`.
template <typename U>
HWY_NOINLINE void tally_with_bad(const std::byte* data, i64 count, i64 position, U least_bad,
                                 U least_nan, Tally& tally) {
  const auto magnitude_at = [&](i64 i) { return static_cast<U>(get<U>(data, i) & ~sign_bit<U>); };
  U least = std::numeric_limits<U>::max();
  U greatest = 0;
  u16 nans = 0;
  for (i64 i = 0; i < count; ++i) {
    const U key = key_of_float(get<U>(data, i));
    const auto if_bad = static_cast<U>(U{0} - (magnitude_at(i) >= least_bad));
    least = std::min<U>(least, key | if_bad);
    greatest = std::max<U>(greatest, key & ~if_bad);
    nans += magnitude_at(i) >= least_nan;
  }
  i64 first = 0;
  while (position + first < tally.first_bad && magnitude_at(first) < least_bad) ++first;
  tally.add({least, greatest, 0, nans, position + first});
}

/// Returns whether all the elements are finite.
template <DType type>
HWY_INLINE bool tally_block(const std::byte* data, i64 count, i64 position, Tally& tally) {
  using U = hwy::UnsignedFromSize<size_of(type)>;
  constexpr U sign = sign_bit<U>;
  constexpr auto magnitude = static_cast<U>(is_float(type) ? sign - 1 : ~U{0});
  const BitExtremes found =
      bit_extremes<U, is_signed_integer(type) ? sign : 0>(data, count, magnitude);
  tally.zeros += found.zeros;
  U least = found.least;
  U greatest = found.greatest;
  if constexpr (is_float(type)) {
    constexpr auto least_nan = static_cast<U>(greatest_magnitude_bits(type) + 1);
    constexpr U least_bad = type == DType::Float8E4M3FN ? least_nan : least_nan - 1;
    if (std::max(found.greatest & magnitude, found.greatest_signed & magnitude) >= least_bad) {
      tally_with_bad(data, count, position, least_bad, least_nan, tally);
      return false;
    }
    // As unsigned integers, floats go from +0 upwards, and then from -0 downwards.
    least = key_of_float(found.greatest >= sign ? found.greatest : found.least);
    greatest = key_of_float(found.least < sign ? found.greatest_signed : found.least);
  } else if constexpr (type == DType::Bool) {
    least = least != 0;
    greatest = greatest != 0;
  }
  tally.least_key = std::min<u64>(tally.least_key, least);
  tally.greatest_key = std::max<u64>(tally.greatest_key, greatest);
  return true;
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
