// The range rule of `prod`, without a test at each multiplication. An element is split into a
// fraction from 1 to 2 and an exponent, and totals are *settled* into that form again. That is done
// often enough that no element's fraction reaches 2^100. The plain product is kept for subnormal
// results. Other scans have nothing to settle.

#if TF_PRODUCT_BYTES == 0
TF_FN State settle(State s) { return s; }
TF_FN State settle_far(State s) { return s; }
#else

#if TF_PRODUCT_BYTES == 4
typedef f32 Real;
typedef u32 RealBits;
#define TF_OF_REAL(function) function##_f32
#define TF_FRACTION_BITS 23
#define TF_BIAS 127
#else
typedef f64 Real;
typedef u64 RealBits;
#define TF_OF_REAL(function) function##_f64
#define TF_FRACTION_BITS 52
#define TF_BIAS 1023
#endif

TF_FN Real from_bits(RealBits bits) { return TF_OF_REAL(tf_from_bits)(bits); }
TF_FN Real size_of(Real x) { return TF_OF_REAL(tf_abs)(x); }
TF_FN Real power_of_two(i32 n) { return from_bits((RealBits)(n + TF_BIAS) << TF_FRACTION_BITS); }

// The fraction is not subnormal. Zeros, infinities and NaNs stay, whatever their exponent.
TF_FN State settle(State s) {
  const RealBits mask = (RealBits)(2 * TF_BIAS + 1) << TF_FRACTION_BITS;
  const RealBits bits = TF_OF_REAL(tf_bits)(s.fraction);
  const bool is_normal = (size_of(s.fraction) > 0) & (size_of(s.fraction) < from_bits(mask));
  const Real fraction = from_bits((bits & ~mask) | (RealBits)TF_BIAS << TF_FRACTION_BITS);
  s.fraction = is_normal ? fraction : s.fraction;
  s.exponent += (i32)((bits & mask) >> TF_FRACTION_BITS) - TF_BIAS;
  return s;
}

// A tile's exponent fits 32 bits, but a row's may not.
TF_FN State settle_far(State s) {
  s.far_exponent += s.exponent;
  s.exponent = 0;
  return s;
}

TF_FN State start_product(State s, Real x) {
  const bool is_small = size_of(x) < power_of_two(1 - TF_BIAS);
  s.plain = x;
  s.fraction = is_small ? x * power_of_two(64) : x;
  s.exponent = is_small ? -64 : 0;
  return settle(s);
}

// It scales in two steps, of which only the second can round. ops/sums.cpp explains the rest.
TF_FN Real finish_product(State s) {
  const i32 far = (i32)tf_min_i64(tf_max_i64(s.far_exponent, -(1 << 30)), 1 << 30);
  const i32 exponent = tf_min_i32(tf_max_i32(far + s.exponent, 2 - 2 * TF_BIAS), 2 * TF_BIAS);
  const Real nearly = s.fraction * power_of_two(exponent >> 1);
  const Real rest = power_of_two(exponent - (exponent >> 1));
  const Real product = nearly * rest;
  const bool plain_stands = (size_of(product) <= power_of_two(1 - TF_BIAS)) & (s.plain != 0) &
                            (size_of(s.plain - product) <= from_bits(1)) &
                            (nearly * (rest + rest) != 0);
  return plain_stands ? s.plain : product;
}
#endif
