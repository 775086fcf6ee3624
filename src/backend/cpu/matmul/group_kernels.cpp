// Chains of group steps, in vectors.
//
// A step has two passes over its 16 terms. The first finds the greatest exponent E, in 16-bit
// lanes, from exponents that were worked out when the operands were packed. The second multiplies
// in float32, which is exact for 16-bit factors, scales by 2^(25-E), truncates to integers and
// adds.
//
// That is right while E is far enough from float32's limits that no product which counts can
// overflow or be rounded, and while the sum fits in 32 bits. Other steps, which include those with
// an infinity or a NaN, are left to the portable `tf_group_step`.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/matmul/group_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/target-inl.hpp"
#include "backend/cpu/matmul/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace {

using Floats = Tag<f32>;
using Integers = Tag<i32>;
constexpr i64 lanes = lanes_of<Floats>;
constexpr i64 group = TF_GROUP_SIZE;
constexpr i64 rows_together = 8;

/// One group of one row of a, and of one panel of b.
struct Group {
  const std::byte* a;
  Rows b;
  i64 exponents;
  i64 count;  ///< The terms that are missing from a short group are zeros.
};

HWY_NOINLINE void portable_step(std::byte* sums, const Group& terms, i32 least) {
  std::array<f32, group> a{};
  std::array<f32, group> b{};
  std::memcpy(a.data(), terms.a, terms.count * sizeof(f32));
  for (i64 column = 0; column < 2 * lanes; ++column) {
    const f32 sum = get<f32>(sums, column);
    if (std::isnan(sum)) continue;
    for (i64 k = 0; k < terms.count; ++k) b[k] = get<f32>(terms.b.row(k), column);
    put(sums, column, tf_group_step(sum, a.data(), b.data(), least));
  }
}

#if HWY_TARGET != HWY_SCALAR
using Shorts = hn::Repartition<i16, Integers>;

/// The values of E that vectors can take.
constexpr i32 least_top = -100;
constexpr i32 greatest_top = 120;
/// Stand-ins for the exponents of zeros and of values that are not finite. With any other exponent
/// added, the first stays below `zero_top` unless that is the second, which stays above every E.
constexpr i32 zero_exponent = -1000;
constexpr i32 zero_top = -500;
constexpr i32 special_exponent = 8000;

HWY_INLINE hn::Vec<Integers> splat(i32 value) { return hn::Set(Integers(), value); }

HWY_INLINE hn::Vec<Integers> exponents_of(hn::Vec<Floats> x, i32 least) {
  const auto magnitude = hn::BitCast(Integers(), hn::Abs(x));
  const auto exponent = hn::Max(hn::Sub(hn::ShiftRight<23>(magnitude), splat(127)), splat(least));
  return hn::IfThenElse(hn::Eq(magnitude, splat(0)), splat(zero_exponent), exponent);
}

/// Each 32 bits get two exponents: of one column in each of a panel's vectors, or twice that of one
/// element of a.
template <i32 least>
void find_exponents(std::byte* to, const std::byte* from, i64 count, bool of_panels) {
  const auto exponents_at = [from](i64 index) HWY_ATTR {
    const auto exponent = exponents_of(load(Floats(), from, index), least);
    return hn::IfThenElse(hn::Eq(exponent, splat(128)), splat(special_exponent), exponent);
  };
  const i64 second = of_panels ? lanes : 0;
  for (i64 i = 0; i < count; i += lanes + second) {
    const auto low = hn::And(exponents_at(i), splat(0xffff));
    store(to, i, hn::Or(low, hn::ShiftLeft<16>(exponents_at(i + second))));
  }
}

/// The greatest exponent of a product, for the columns of each vector.
HWY_INLINE std::array<hn::Vec<Integers>, 2> greatest_exponents(const Group& terms) {
  auto top = hn::Set(Shorts(), 2 * zero_exponent);
#pragma GCC unroll 16
  for (i64 k = 0; k < terms.count; ++k) {
    const auto of_a = hn::BitCast(Shorts(), splat(get<i32>(terms.a + terms.exponents, k)));
    top = hn::Max(top, hn::Add(of_a, load(Shorts(), terms.b.row(k) + terms.exponents)));
  }
  const auto pairs = hn::BitCast(Integers(), top);
  return {hn::ShiftRight<16>(hn::ShiftLeft<16>(pairs)), hn::ShiftRight<16>(pairs)};
}

HWY_INLINE hn::Vec<Floats> power_of_two(hn::Vec<Integers> exponent) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::Add(exponent, splat(127))));
}

/// Highway's conversion spends three more instructions on saturating.
HWY_INLINE hn::Vec<Integers> truncated(hn::Vec<Floats> x) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_maskz_cvttps_epi32(0xffff, x.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_cvttps_epi32(x.raw)};
#else
  return hn::ConvertTo(Integers(), x);
#endif
}

/// The step of one vector of columns, in units of 2^(E-25).
class Step {
 public:
  HWY_INLINE Step(hn::Vec<Floats> c, hn::Vec<Integers> products_top) {
    const auto top = hn::Max(products_top, exponents_of(c, -126));
    const auto too_low = hn::AndNot(hn::Sub(top, splat(zero_top)), hn::Sub(top, splat(least_top)));
    unfit_ = hn::Or(too_low, hn::Sub(splat(greatest_top), top));
    unit_ = hn::Sub(hn::Max(top, splat(least_top)), splat(25));
    scale_ = power_of_two(hn::Neg(unit_));
    sum_ = truncated(hn::Mul(c, scale_));
  }

  HWY_INLINE void add(hn::Vec<Floats> product) {
    sum_ = hn::Add(sum_, truncated(hn::Mul(product, scale_)));
  }

  /// Negative in the lanes where `result` is not to be trusted. The true sum is below 2^31 + 2^26,
  /// so one that has wrapped lies within 2^26 of an end of the range.
  HWY_INLINE hn::Vec<Integers> unfit() const {
    const auto magnitude = hn::Abs(sum_);
    return hn::Or(unfit_, hn::Add(magnitude, splat(1 << 26)));
  }

  HWY_INLINE hn::Vec<Floats> result() const {
    // With the first bit past float32's 24 cleared, the conversion rounds toward zero.
    const auto magnitude = hn::Abs(sum_);
    const auto cut = hn::ConvertTo(Floats(), hn::AndNot(hn::ShiftRight<24>(magnitude), magnitude));
    return hn::CopySignToAbs(hn::Mul(cut, power_of_two(unit_)), hn::BitCast(Floats(), sum_));
  }

 private:
  hn::Vec<Integers> unfit_;
  hn::Vec<Integers> unit_;
  hn::Vec<Floats> scale_;
  hn::Vec<Integers> sum_;
};

/// False, with nothing changed, if some column needs the portable step.
HWY_INLINE bool vector_step(std::byte* sums, const Group& terms) {
  const Floats d;
  const auto tops = greatest_exponents(terms);
  Step left(load(d, sums), tops[0]);
  Step right(load(d, sums, lanes), tops[1]);
#pragma GCC unroll 16
  for (i64 k = 0; k < terms.count; ++k) {
    const auto factor = hn::Set(d, get<f32>(terms.a, k));
    left.add(hn::Mul(factor, load(d, terms.b.row(k))));
    right.add(hn::Mul(factor, load(d, terms.b.row(k), lanes)));
  }
  if (!hn::AllFalse(Integers(), hn::Lt(hn::Or(left.unfit(), right.unfit()), splat(0)))) {
    return false;
  }
  store(sums, 0, left.result());
  store(sums, lanes, right.result());
  return true;
}

/// A chain of one term is that exact product, unless it is subnormal and so may have to be cut.
/// False, with the sums unfinished, if one is.
bool multiply_outer(const Product& product) {
  const Floats d;
  const auto least = hn::Set(d, std::numeric_limits<f32>::min());
  auto is_cut = hn::Lt(least, least);
  for (i64 row = 0; row < product.rows; ++row) {
    const f32 factor = get<f32>(product.a.row(row));
    for (i64 i = 0; i < 2 * product.panels; ++i) {
      const auto b = load(d, product.b.data + i / 2 * product.panel_stride, i % 2 * lanes);
      const auto exact = hn::Mul(hn::Set(d, factor), b);
      const auto is_small = hn::Lt(hn::Abs(exact), least);
      is_cut = hn::Or(is_cut, hn::AndNot(hn::Eq(exact, hn::Zero(d)), is_small));
      store(product.sums.row(row), i * lanes, exact);
    }
  }
  return hn::AllFalse(d, is_cut);
}
#else
bool multiply_outer(const Product& /*product*/) { return false; }

template <i32 least>
void find_exponents(std::byte* /*to*/, const std::byte* /*from*/, i64 /*count*/,
                    bool /*of_panels*/) {}

bool vector_step(std::byte* /*sums*/, const Group& /*terms*/) { return false; }
#endif

/// One step depends on the last of its chain, so the steps that overlap are those of several rows.
HWY_INLINE void step_rows(Rows sums, Rows a, i64 rows, Rows b, i64 exponents, i64 count,
                          i32 least) {
  for (i64 row = 0; row < rows; ++row) {
    if (vector_step(sums.row(row), {a.row(row), b, exponents, count})) continue;
    portable_step(sums.row(row), {a.row(row), b, exponents, count}, least);
  }
}

void multiply(const Product& product, Prefetcher& prefetcher, i32 least) {
  constexpr i64 panel_bytes = 2 * lanes * bytes_of<f32>;
  if (product.depth == 1 && !product.resumes && multiply_outer(product)) return;
  const i64 whole = product.depth / group * group;
  for (i64 panel = 0; panel < product.panels; ++panel) {
    const Rows b{product.b.data + panel * product.panel_stride, panel_bytes};
    for (i64 first = 0; first < product.rows; first += rows_together) {
      const i64 rows = std::min(rows_together, product.rows - first);
      const Rows sums{product.sums.row(first) + panel * panel_bytes, product.sums.stride};
      for (i64 i = 0; i < 2 * rows && !product.resumes; ++i) {
        store(sums.row(i / 2), i % 2 * lanes, hn::Zero(Floats()));
      }
      const auto step = [&](i64 k, i64 count) HWY_ATTR __attribute__((always_inline)) {
        prefetcher.pace(rows * count);
        step_rows(sums, {product.a.row(first) + k * bytes_of<f32>, product.a.stride}, rows,
                  {b.row(k), b.stride}, product.exponents, count, least);
      };
      for (i64 k = 0; k < whole; k += group) step(k, group);
      if (whole < product.depth) step(whole, product.depth - whole);
    }
  }
}

template <i32 least>
MatmulKernels kernels_for(MatmulKernels kernels) {
  kernels.rows = rows_together;
  kernels.multiply = [](const Product& product, Prefetcher& prefetcher) {
    multiply(product, prefetcher, least);
  };
  kernels.multiply_transposed = nullptr;
  kernels.find_exponents = find_exponents<least>;
  return kernels;
}

}  // namespace

MatmulKernels find_group_kernels(DType type, const MatmulKernels& of_float32) {
  return type == DType::Float16 ? kernels_for<TF_LEAST_EXPONENT_f16>(of_float32)
                                : kernels_for<TF_LEAST_EXPONENT_bf16>(of_float32);
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treefold::cpu {

MatmulKernels group_kernels(const InstructionSet& isa, DType source) {
  return TREEFOLD_CHOOSE(isa, find_group_kernels)(source, fma_kernels(isa, DType::Float32));
}

}  // namespace treefold::cpu
#endif
