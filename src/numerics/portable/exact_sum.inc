// Adds numbers with no rounding at all, into one long fixed-point integer.
//
// Every finite float is a whole multiple of its type's least subnormal, so a sum of floats is such
// a multiple too. It is held as digits in base 2^32, and digit i stands for
// 2^(TF_EXACT_LOWEST + 32 i). A term is shifted into place and added to the digits that it meets:
//
//     term                   |  significand  |
//     digits   ... | i + 2   |  i + 1  |    i    | i - 1 ...
//
// Each digit is kept in a signed 64-bit integer. The spare bits let many terms be added before
// carries must be passed up, with `tf_exact_carry`.
//
// Besides what README.md lists, the includer defines:
//
//   ExactDigits        a struct with `int first, end`, `u32 specials` and `i64 count`
//   TF_DIGIT(sum, i)   digit i of the `ExactDigits` that `sum` points to
//   TF_EXACT_DIGITS    how many digits there are
//   TF_EXACT_LOWEST    a multiple of 32
//   TF_EXACT_TRACKS    1 to keep `first` and `end` close around the digits in use, which pays where
//                      there are many; 0 to leave them around all
//   tf_leading_zeros   of a u32 that is not 0

// Infinities and NaNs are noted in `specials`, by bitwise or. The digits then mean nothing.
enum { TF_PLUS_INFINITY = 1, TF_MINUS_INFINITY = 2, TF_NOT_A_NUMBER = 3 };

// The terms that may be added between two carries. A float32 fills one digit further than others.
enum { TF_TERMS_PER_CARRY = 1024, TF_F32_TERMS_PER_CARRY = 128 };

// Makes a sum empty, given that its digits are 0.
TF_FN void tf_exact_start(ExactDigits* sum) {
  sum->first = TF_EXACT_TRACKS ? TF_EXACT_DIGITS : 0;
  sum->end = TF_EXACT_TRACKS ? 0 : TF_EXACT_DIGITS;
  sum->specials = 0;
  sum->count = 0;
}

TF_FN void tf_exact_clear(ExactDigits* sum) {
  for (int i = sum->first; i < sum->end; ++i) TF_DIGIT(sum, i) = 0;
  tf_exact_start(sum);
}

// Notes that these digits may no longer be 0.
TF_FN void tf_exact_use(ExactDigits* sum, int first, int end) {
  if (!TF_EXACT_TRACKS) return;
  sum->first = first < sum->first ? first : sum->first;
  sum->end = end > sum->end ? end : sum->end;
}

// Adds value * 2^exponent. `value` has at most 53 bits, unless `exponent` is a multiple of 32.
TF_FN void tf_exact_add(ExactDigits* sum, i64 value, int exponent) {
  const int i = (exponent - TF_EXACT_LOWEST) >> 5;
  const int shift = (exponent - TF_EXACT_LOWEST) & 31;
  TF_DIGIT(sum, i) += (i64)((u32)value << shift);
  TF_DIGIT(sum, i + 1) += value >> (32 - shift);
  if (value != 0) tf_exact_use(sum, i, i + 2);
}

// Adds a * b * 2^exponent, or its negative. The product has at most `bits` bits.
TF_FN void tf_exact_add_wide(ExactDigits* sum, u64 a, u64 b, bool is_negative, int exponent,
                             int bits) {
  const u64 bottom = (u64)(u32)a * (u32)b;
  const u64 left = (a >> 32) * (u32)b + (bottom >> 32);
  const u64 right = (u64)(u32)a * (b >> 32) + (u32)left;
  const u64 high = (a >> 32) * (b >> 32) + (left >> 32) + (right >> 32);
  const u64 low = right << 32 | (u32)bottom;
  const u64 mask = ((u64)1 << 53) - 1;
  const i64 sign = is_negative ? -1 : 1;
  tf_exact_add(sum, sign * (i64)(low & mask), exponent);
  tf_exact_add(sum, sign * (i64)((high << 11 | low >> 53) & mask), exponent + 53);
  if (bits > 106) tf_exact_add(sum, sign * (i64)(high >> 42), exponent + 106);
}

// Passes carries up. Digits are left between -2^31 and 2^31, rather than positive, so that a
// negative sum does not spread into all the digits above it.
TF_FN void tf_exact_carry(ExactDigits* sum) {
  if (sum->first >= sum->end) return;
  i64 carry = 0;
  int i = sum->first;
  for (; i < TF_EXACT_DIGITS - 1 && (i < sum->end || carry != 0); ++i) {
    const i64 digit = TF_DIGIT(sum, i) + carry;
    TF_DIGIT(sum, i) = (i32)digit;
    carry = (digit + ((i64)1 << 31)) >> 32;
  }
  if (carry != 0) TF_DIGIT(sum, i++) += carry;
  tf_exact_use(sum, sum->first, i);
}

// ---- Terms, which are given as their bits ----

// A float's magnitude is its significand times 2^scale times the least subnormal.
#define TF_EXACT_FIELDS(T, U, I, fraction_bits, infinity)                                    \
  TF_FN U tf_magnitude_##T(U x) { return x & (~(U)0 >> 1); }                                 \
  TF_FN bool tf_is_nan_##T(U x) { return tf_magnitude_##T(x) > (infinity); }                 \
  TF_FN int tf_scale_##T(U x) {                                                              \
    const int scale = (int)(tf_magnitude_##T(x) >> (fraction_bits)) - 1;                     \
    return scale > 0 ? scale : 0;                                                            \
  }                                                                                          \
  TF_FN bool tf_is_special_##T(U x) { return tf_scale_##T(x) == tf_scale_##T(infinity); }    \
  TF_FN I tf_significand_##T(U x) {                                                          \
    return (I)(tf_magnitude_##T(x) - ((U)tf_scale_##T(x) << (fraction_bits)));               \
  }                                                                                          \
  TF_FN I tf_signed_significand_##T(U x) {                                                   \
    const I sign = (I)x >> (8 * sizeof(U) - 1); /* Signs would defeat a branch predictor. */ \
    return (tf_significand_##T(x) ^ sign) - sign;                                            \
  }                                                                                          \
  TF_FN u32 tf_specials_##T(U x) {                                                           \
    if (!tf_is_special_##T(x)) return 0;                                                     \
    if (tf_is_nan_##T(x)) return TF_NOT_A_NUMBER;                                            \
    return (I)x < 0 ? TF_MINUS_INFINITY : TF_PLUS_INFINITY;                                  \
  }                                                                                          \
  TF_FN u32 tf_product_specials_##T(U a, U b) {                                              \
    if (!tf_is_special_##T(a) && !tf_is_special_##T(b)) return 0;                            \
    const bool has_zero = tf_magnitude_##T(a) == 0 || tf_magnitude_##T(b) == 0;              \
    if (has_zero || tf_is_nan_##T(a) || tf_is_nan_##T(b)) return TF_NOT_A_NUMBER;            \
    return (I)(a ^ b) < 0 ? TF_MINUS_INFINITY : TF_PLUS_INFINITY;                            \
  }

TF_EXACT_FIELDS(f32, u32, i32, 23, 0x7f800000U)
TF_EXACT_FIELDS(f64, u64, i64, 52, (u64)0x7ff00000U << 32)
#undef TF_EXACT_FIELDS

// These four take infinities and NaNs without harm, but leave it to the caller to note them.

TF_FN void tf_exact_add_f32(ExactDigits* sum, u32 x) {
  const int place = tf_scale_f32(x) - 149 - TF_EXACT_LOWEST;
  TF_DIGIT(sum, place >> 5) += (i64)((u64)(i64)tf_signed_significand_f32(x) << (place & 31));
  tf_exact_use(sum, place >> 5, (place >> 5) + 1);
}

TF_FN void tf_exact_add_f64(ExactDigits* sum, u64 x) {
  tf_exact_add(sum, tf_signed_significand_f64(x), tf_scale_f64(x) - 1074);
}

TF_FN void tf_exact_add_product_f32(ExactDigits* sum, u32 a, u32 b) {
  tf_exact_add(sum, (i64)tf_signed_significand_f32(a) * tf_signed_significand_f32(b),
               tf_scale_f32(a) + tf_scale_f32(b) - 2 * 149);
}

TF_FN void tf_exact_add_product_f64(ExactDigits* sum, u64 a, u64 b) {
  tf_exact_add_wide(sum, (u64)tf_significand_f64(a), (u64)tf_significand_f64(b), (i64)(a ^ b) < 0,
                    tf_scale_f64(a) + tf_scale_f64(b) - 2 * 1074, 106);
}

// Adds a * b, which are i64 if `are_signed`.
TF_FN void tf_exact_add_integers(ExactDigits* sum, u64 a, u64 b, bool are_signed) {
  const bool is_a_negative = are_signed && (i64)a < 0;
  const bool is_b_negative = are_signed && (i64)b < 0;
  tf_exact_add_wide(sum, is_a_negative ? 0 - a : a, is_b_negative ? 0 - b : b,
                    is_a_negative != is_b_negative, 0, 128);
}
