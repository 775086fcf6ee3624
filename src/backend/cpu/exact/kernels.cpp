// Adds a run of floats to an exact sum, a vector at a time.
//
// A first pass finds the span of the run: from the last place of its smallest term to the first
// place of its largest. A second pass cuts each term at fixed places into slices of 52 bits, and
// sums each slice as an integer. Most data need two or three slices.
//
// Adding M = 1.5 * 2^(52 + e) to a term of at most 2^(51 + e) rounds it to a multiple of 2^e, and
// leaves that multiple in the low bits of the result. Subtracting M again gives what was taken, and
// the difference from the term, which is exact, goes on to the next slice.
//
// A run that spans too many slices is scattered to the sum's digits instead, a term at a time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/exact/kernels.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/exact/kernels.hpp"
#include "backend/cpu/kernels/target-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace {

constexpr int slice_bits = 52;
constexpr int max_slices = 6;                      ///< Enough for any run of float32.
constexpr int greatest_place = 1022 - slice_bits;  ///< Beyond it, M would overflow.
constexpr i64 sliced_together = 4;  ///< Vectors, since each slice of one waits for the last.
constexpr i64 paced_terms = 128;
/// Fewer terms than these are not worth the fixed costs of slicing, and of scattering.
constexpr i64 fewest_sliced = 16;
constexpr i64 fewest_scattered = 256;

template <typename T>
using BitsOf = hwy::MakeUnsigned<T>;
template <typename T>
constexpr int fraction_bits_of = std::numeric_limits<T>::digits - 1;
template <typename T>
constexpr BitsOf<T> magnitude_mask = ~BitsOf<T>{0} >> 1;
template <typename T>
constexpr auto infinity_bits = std::bit_cast<BitsOf<T>>(std::numeric_limits<T>::infinity());

/// Where only exponents matter, the halves of a float64 may be compared apart, which is faster.
template <typename Bits>
using Words = hn::Repartition<std::conditional_t<HWY_TARGET == HWY_SCALAR, Bits, u32>, Tag<Bits>>;

/// Calls `visit(first, end)` for parts of a run, and paces the prefetcher between them.
template <typename Visit>
HWY_INLINE void in_paced_parts(i64 count, Prefetcher& prefetcher, Visit visit) {
  for (i64 first = 0; first < count; first += paced_terms) {
    const i64 end = std::min(count, first + paced_terms);
    prefetcher.pace(end - first);
    visit(first, end);
  }
}

/// Every term is a multiple of 2^low, and less than 2^high in size.
struct Span {
  int low;
  int high;
  bool is_zero;
  bool has_specials;
};

template <typename T>
HWY_INLINE Span span_of(const std::byte* x, i64 count, Prefetcher& prefetcher) {
  using Bits = BitsOf<T>;
  const Tag<Bits> d;
  const Words<Bits> words;
  auto greatest = hn::Zero(words);
  auto least = hn::Not(greatest);
  in_paced_parts(count, prefetcher, [&](i64 first, i64 end) HWY_ATTR {
    for (i64 i = first; i < end; i += lanes_of<Tag<Bits>>) {
      const auto magnitude = hn::And(load(d, x, i), hn::Set(d, magnitude_mask<T>));
      greatest = hn::Max(greatest, hn::BitCast(words, magnitude));
      // Subtracting 1 turns a zero into the greatest number of all.
      least = hn::Min(least, hn::BitCast(words, hn::Sub(magnitude, hn::Set(d, 1))));
    }
  });
  const Bits top = hn::GetLane(hn::MaxOfLanes(d, hn::BitCast(d, greatest)));
  const Bits bottom = hn::GetLane(hn::MinOfLanes(d, hn::BitCast(d, least)));
  const auto exponent = [](Bits bits) {
    const int field = static_cast<int>(bits >> fraction_bits_of<T>);
    return std::max(field, 1) + std::numeric_limits<T>::min_exponent - 2;
  };
  return {exponent(bottom) - fraction_bits_of<T>, exponent(top) + 1, top == 0,
          top >= infinity_bits<T>};
}

template <typename T>
u32 specials_of(const std::byte* x, i64 count, Prefetcher& prefetcher) {
  const Tag<T> d;
  const auto infinity = hn::Set(d, std::numeric_limits<T>::infinity());
  auto has_no_plus = hn::Eq(infinity, infinity);
  auto has_no_minus = has_no_plus;
  in_paced_parts(count, prefetcher, [&](i64 first, i64 end) HWY_ATTR {
    for (i64 i = first; i < end; i += lanes_of<Tag<T>>) {
      // A NaN fails both tests.
      has_no_plus = hn::And(has_no_plus, hn::Lt(load(d, x, i), infinity));
      has_no_minus = hn::And(has_no_minus, hn::Gt(load(d, x, i), hn::Neg(infinity)));
    }
  });
  return (hn::AllTrue(d, has_no_plus) ? 0 : TF_PLUS_INFINITY) |
         (hn::AllTrue(d, has_no_minus) ? 0 : TF_MINUS_INFINITY);
}

/// The last slice ends at 2^low.
template <typename T, int slices>
void add_slices(ExactAccumulator& sum, const std::byte* x, i64 count, int low,
                Prefetcher& prefetcher) {
  constexpr DType source = std::is_same_v<T, f32> ? DType::Float32 : DType::Float64;
  const Tag<f64> d;
  const Tag<u64> integers;
  const auto place = [&](int slice) { return low + slice_bits * (slices - 1 - slice); };
  const auto rounder = [&](int slice) {
    return static_cast<u64>(place(slice) + slice_bits + 1023) << 52 | u64{1} << 51;
  };
  std::array<hn::Vec<Tag<f64>>, slices> rounders;
  std::array<hn::Vec<Tag<u64>>, slices> totals;
  for (int slice = 0; slice < slices; ++slice) {
    rounders[slice] = hn::Set(d, tf_from_bits_f64(rounder(slice)));
    totals[slice] = hn::Zero(integers);
  }
  in_paced_parts(count, prefetcher, [&](i64 first, i64 end) HWY_ATTR {
    for (i64 i = first; i < end; i += sliced_together * lanes_of<Tag<f64>>) {
      std::array<hn::Vec<Tag<f64>>, sliced_together> rests;
      TREEFOLD_UNROLL
      for (i64 k = 0; k < sliced_together; ++k) {
        rests[k] = load_widened<source>(d, x + (i + k * lanes_of<Tag<f64>>)*bytes_of<T>);
      }
      TREEFOLD_UNROLL
      for (int slice = 0; slice < slices; ++slice) {
        TREEFOLD_UNROLL
        for (auto& rest : rests) {
          const auto rounded = hn::Add(rest, rounders[slice]);
          totals[slice] = hn::Add(totals[slice], hn::BitCast(integers, rounded));
          rest = hn::Sub(rest, hn::Sub(rounded, rounders[slice]));
        }
      }
    }
  });
  for (int slice = 0; slice < slices; ++slice) {
    const u64 bits = hn::GetLane(hn::SumOfLanes(integers, totals[slice]));
    const auto total = static_cast<i64>(bits - count * rounder(slice));
    sum.add_scaled(static_cast<u32>(total), place(slice));
    sum.add_scaled(total >> 32, place(slice) + 32);
  }
}

/// Writes the lanes of two vectors as pairs: those of even lanes to one array, and those of odd
/// lanes to another, which spares moving them between the halves of a vector.
HWY_INLINE void store_pairs(hn::Vec<Tag<u64>> a, hn::Vec<Tag<u64>> b, i64 index, u64* even,
                            u64* odd) {
  const Tag<u64> d;
#if HWY_TARGET == HWY_SCALAR
  hn::StoreInterleaved2(a, b, d, index % 2 == 0 ? even + index : odd + index - 1);
#else
  hn::Store(hn::InterleaveLower(d, a, b), d, even + index);
  hn::Store(hn::InterleaveUpper(d, a, b), d, odd + index);
#endif
}

/// Vectors work out what each term adds to which two digits. Scalar code then adds it, to several
/// tables in turn, so that a term seldom waits for the one before to be stored.
void scatter(ExactAccumulator& sum, const std::byte* x, i64 count, Prefetcher& prefetcher) {
  using Pair [[gnu::vector_size(16)]] = u64;
  constexpr ExactFormat format = exact_format(DType::Float64, false);
  constexpr i64 ways = 4;
  alignas(cache_line) Pair tables[format.digits][ways] = {};  // NOLINT(modernize-avoid-c-arrays)
  alignas(cache_line) std::array<u64, paced_terms> offsets;   // In bytes, into `tables`.
  alignas(cache_line) std::array<std::array<u64, paced_terms>, 2> pairs;

  const Tag<u64> d;
  const auto number = [&](u64 value) HWY_ATTR { return hn::Set(d, value); };
  in_paced_parts(count, prefetcher, [&](i64 first, i64 end) HWY_ATTR {
    for (i64 i = 0; i < end - first; i += lanes_of<Tag<u64>>) {
      const auto bits = load(d, x, first + i);
      const auto magnitude = hn::And(bits, number(magnitude_mask<f64>));
      const auto field = hn::BitCast(Words<u64>(), hn::And(bits, number(infinity_bits<f64>)));
      const auto least_normal = number(u64{1} << 52);
      const auto normal = hn::BitCast(d, hn::Max(field, hn::BitCast(Words<u64>(), least_normal)));
      const auto significand = hn::Sub(magnitude, hn::Sub(normal, least_normal));
      const auto place = hn::Add(hn::ShiftRight<52>(normal), number(-1075 - format.lowest));
      const auto shift = hn::And(place, number(31));
      const auto low = hn::And(significand << shift, number(0xffffffff));
      const auto high = significand >> hn::Sub(number(32), shift);
      const auto sign = hn::BitCast(d, hn::BroadcastSignBit(hn::BitCast(Tag<i64>(), bits)));
      store_pairs(hn::Sub(hn::Xor(low, sign), sign), hn::Sub(hn::Xor(high, sign), sign), i,
                  pairs[0].data(), pairs[1].data());
      const auto start = hn::Sub(place, shift);
      static_assert(sizeof tables[0] == 2 * 32);
      hn::Store(hn::Add(start, start), d, &offsets[i]);
    }
    for (i64 i = 0; i < end - first; i += ways) {
      TREEFOLD_UNROLL
      for (i64 way = 0; way < ways; ++way) {
        auto* entries = reinterpret_cast<Pair*>(reinterpret_cast<char*>(tables) + offsets[i + way]);
        entries[way] +=
            get<Pair>(reinterpret_cast<const std::byte*>(&pairs[way % 2][i + way / 2 * 2]));
      }
    }
  });
  std::array<i64, format.digits> digits;
  u64 from_below = 0;
  for (int digit = 0; digit < format.digits; ++digit) {
    const Pair total =
        (tables[digit][0] + tables[digit][1]) + (tables[digit][2] + tables[digit][3]);
    digits[digit] = static_cast<i64>(total[0] + from_below);
    from_below = total[1];
  }
  sum.add_digits(digits, format.lowest);
}

/// False if the terms are left for the caller to add one by one.
template <typename T>
bool add_vectors(ExactAccumulator& sum, const std::byte* x, i64 count, Prefetcher& prefetcher) {
  const Span span = span_of<T>(x, count, prefetcher);
  if (span.has_specials) sum.add_specials(specials_of<T>(x, count, prefetcher));
  if (span.has_specials || span.is_zero) return true;

  // The first slice holds a bit less than the others, which start out rounded.
  const int slices = (span.high - span.low) / slice_bits + 1;
  if (slices <= max_slices && span.low + slice_bits * (slices - 1) <= greatest_place) {
    static constexpr std::array kernels{add_slices<T, 1>, add_slices<T, 2>, add_slices<T, 3>,
                                        add_slices<T, 4>, add_slices<T, 5>, add_slices<T, 6>};
    kernels[slices - 1](sum, x, count, span.low, prefetcher);
    return true;
  }
  if (count < fewest_scattered) return false;
  scatter(sum, x, count, prefetcher);
  return true;
}

template <typename T>
void add_floats(ExactAccumulator& sum, const std::byte* x, i64 count, Prefetcher& prefetcher) {
  constexpr i64 unit = sliced_together * lanes_of<Tag<f64>>;
  const i64 whole = count / unit * unit;
  const i64 done = whole >= fewest_sliced && add_vectors<T>(sum, x, whole, prefetcher) ? whole : 0;
  for (i64 i = done; i < count; ++i) sum.add(get<T>(x, i));
}

using Products = std::array<f64, ExactKernels::max_terms>;

void add_array(ExactAccumulator& sum, const Products& terms, i64 count, Prefetcher& prefetcher) {
  add_floats<f64>(sum, reinterpret_cast<const std::byte*>(terms.data()), count, prefetcher);
}

/// A product of float32 is exact in float64.
void add_narrow_products(ExactAccumulator& sum, const std::byte* x, const std::byte* y, i64 count,
                         Prefetcher& prefetcher) {
  alignas(cache_line) Products products;
  for (i64 i = 0; i < count; ++i) products[i] = f64{get<f32>(x, i)} * get<f32>(y, i);
  add_array(sum, products, count, prefetcher);
}

/// A product of float64 is the rounded product plus an error that `fma` gives exactly, unless the
/// one overflows or the other underflows.
void add_wide_products(ExactAccumulator& sum, const std::byte* x, const std::byte* y, i64 count,
                       Prefetcher& prefetcher) {
  constexpr f64 least_safe = 0x1p-960;
  alignas(cache_line) Products products;
  alignas(cache_line) Products errors;
  i64 unsafe = 0;
  for (i64 i = 0; i < count; ++i) {
    const auto a = get<f64>(x, i);
    const auto b = get<f64>(y, i);
    products[i] = a * b;
    errors[i] = std::fma(a, b, -products[i]);
    const f64 size = std::abs(products[i]);
    const bool is_safe =
        (size <= std::numeric_limits<f64>::max()) & ((size >= least_safe) | (a == 0) | (b == 0));
    unsafe += is_safe ? 0 : 1;
  }
  if (unsafe > 0) {
    for (i64 i = 0; i < count; ++i) sum.add_product(get<f64>(x, i), get<f64>(y, i));
    return;
  }
  add_array(sum, products, count, prefetcher);
  add_array(sum, errors, count, prefetcher);
}

template <bool are_signed>
void add_integers(ExactAccumulator& sum, const std::byte* x, i64 count,
                  Prefetcher& /*prefetcher*/) {
  // Sums of half words cannot overflow.
  i64 low = 0;
  i64 high = 0;
  for (i64 i = 0; i < count; ++i) {
    low += static_cast<u32>(get<u64>(x, i));
    high += are_signed ? get<i64>(x, i) >> 32 : static_cast<i64>(get<u64>(x, i) >> 32);
  }
  sum.add_scaled(low, 0);
  sum.add_scaled(high, 32);
}

template <bool are_signed>
void add_integer_products(ExactAccumulator& sum, const std::byte* x, const std::byte* y, i64 count,
                          Prefetcher& /*prefetcher*/) {
  for (i64 i = 0; i < count; ++i) sum.add_integers(get<u64>(x, i), get<u64>(y, i), are_signed);
}

template <typename T>
i64 select_terms(std::byte* to, const std::byte* x, const std::byte* mask, bool skips_nan,
                 i64 count) {
  using Bits = BitsOf<T>;
  static constexpr auto all = [] {
    std::array<std::byte, ExactKernels::max_terms> ones{};
    ones.fill(std::byte{1});
    return ones;
  }();
  if (mask == nullptr) mask = all.data();
  const Bits greatest_kept = skips_nan ? infinity_bits<T> : magnitude_mask<T>;
  Bits kept = 0;
  TREEFOLD_LANES_ARE_INDEPENDENT
  for (i64 i = 0; i < count; ++i) {
    const auto bits = get<Bits>(x, i);
    const Bits is_kept = (get<u8>(mask, i) != 0) & ((bits & magnitude_mask<T>) <= greatest_kept);
    put<Bits>(to, i, bits & (0 - is_kept));
    kept += is_kept;
  }
  return static_cast<i64>(kept);
}

}  // namespace

ExactKernels find_exact_kernels(DType type) {
  // Integers have no NaNs to skip, and without that `select_terms` only moves bits.
  switch (type) {
    case DType::Float32: return {add_floats<f32>, add_narrow_products, select_terms<f32>};
    case DType::Float64: return {add_floats<f64>, add_wide_products, select_terms<f64>};
    case DType::Int64: return {add_integers<true>, add_integer_products<true>, select_terms<f64>};
    default: return {add_integers<false>, add_integer_products<false>, select_terms<f64>};
  }
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treefold::cpu {

ExactKernels exact_kernels(const InstructionSet& isa, DType type) {
  return TREEFOLD_CHOOSE(isa, find_exact_kernels)(type);
}

}  // namespace treefold::cpu
#endif
