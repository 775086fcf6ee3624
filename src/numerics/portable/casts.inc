// Conversions. Narrow types convert only to and from their working type.

// ---- Narrow floats ----

#ifndef TF_NATIVE_HALVES
// Moved to float32's fields, a half is too small by the difference of the exponent biases; one
// multiplication mends that, for subnormals too.
TF_FN f32 tf_cast_f16_f32(f16 x) {
  const u32 fields = ((u32)x & 0x7fffU) << 13;
  const u32 finite = tf_bits_f32(tf_from_bits_f32(fields) * 0x1p112F);
  const u32 magnitude = fields >= 0x0f800000U ? fields | 0x7f800000U : finite;
  return tf_from_bits_f32(((u32)x & 0x8000U) << 16 | magnitude);
}

// The two narrowing casts give the canonical NaN.
TF_FN f16 tf_cast_f32_f16(f32 x) {
  const u32 magnitude = tf_bits_f32(x) & 0x7fffffffU;
  const u32 normal = (magnitude - 0x38000000U + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
  // The last place of 0.5 is the least subnormal half, so the addition rounds as needed.
  const u32 subnormal = tf_bits_f32(tf_from_bits_f32(magnitude) + 0.5F) - 0x3f000000U;
  const u32 finite = magnitude < 0x38800000U ? subnormal : normal;
  const u32 rounded = magnitude >= 0x47800000U ? 0x7c00U : finite;
  return (f16)(magnitude > 0x7f800000U ? 0x7e00U : rounded | (tf_bits_f32(x) >> 16 & 0x8000U));
}

TF_FN bf16 tf_cast_f32_bf16(f32 x) {
  const u32 bits = tf_bits_f32(x);
  return (bf16)(x == x ? (bits + 0x7fffU + (bits >> 16 & 1U)) >> 16 : 0x7fc0U);
}
#endif

TF_FN f32 tf_cast_bf16_f32(bf16 x) { return tf_from_bits_f32((u32)x << 16); }
TF_FN f32 tf_cast_e5m2_f32(e5m2 x) { return tf_cast_f16_f32((f16)((u32)x << 8)); }

// e4m3fn has no infinities, and one NaN of each sign.
TF_FN f32 tf_cast_e4m3_f32(e4m3 x) {
  const u32 fields = ((u32)x & 0x7fU) << 20;
  const u32 finite = tf_bits_f32(tf_from_bits_f32(fields) * 0x1p120F);
  return tf_from_bits_f32(((u32)x & 0x80U) << 24 | (fields == 0x07f00000U ? 0x7fc00000U : finite));
}

TF_FN f16 tf_canonical_f16(f16 x) { return (x & 0x7fff) > 0x7c00 ? (f16)0x7e00 : x; }
TF_FN bf16 tf_canonical_bf16(bf16 x) { return (x & 0x7fff) > 0x7f80 ? (bf16)0x7fc0 : x; }

// ---- Integers and bools ----

#define TF_PLAIN_CAST(From, To) \
  TF_FN To tf_cast_##From##_##To(From x) { return (To)x; }
#define TF_BOTH_WAYS(A, B) TF_PLAIN_CAST(A, B) TF_PLAIN_CAST(B, A)
#define TF_BOOL_CASTS(T) \
  TF_PLAIN_CAST(pred, T) \
  TF_FN pred tf_cast_##T##_pred(T x) { return x != 0; }

TF_BOTH_WAYS(i8, i32)
TF_BOTH_WAYS(u8, i32)
TF_BOTH_WAYS(i16, i32)
TF_BOTH_WAYS(u16, i32)
TF_BOTH_WAYS(i32, u32)
TF_BOTH_WAYS(i32, i64)
TF_BOTH_WAYS(i32, u64)
TF_BOTH_WAYS(u32, i64)
TF_BOTH_WAYS(u32, u64)
TF_BOTH_WAYS(i64, u64)
TF_BOOL_CASTS(i32)
TF_BOOL_CASTS(u32)
TF_BOOL_CASTS(i64)
TF_BOOL_CASTS(u64)

// ---- Floats and integers ----

// The integers run from `low` to just below `limit`, and both bounds are exact as floats.
#define TF_SATURATING_CAST(F, I, low, limit, highest)       \
  TF_PLAIN_CAST(I, F)                                       \
  TF_FN I tf_cast_##F##_##I(F x) {                          \
    const F raised = x < (low) ? (low) : x;                 \
    const I inside = (I)(raised < (limit) ? raised : (F)0); \
    return x >= (limit) ? (I)(highest) : inside;            \
  }
#define TF_FLOAT_CASTS(F)                                     \
  TF_BOOL_CASTS(F)                                            \
  TF_SATURATING_CAST(F, i32, -0x1p31F, 0x1p31F, 0x7fffffff)   \
  TF_SATURATING_CAST(F, u32, 0.0F, 0x1p32F, 0xffffffffU)      \
  TF_SATURATING_CAST(F, i64, -0x1p63F, 0x1p63F, ~(u64)0 >> 1) \
  TF_SATURATING_CAST(F, u64, 0.0F, 0x1p64F, ~(u64)0)

TF_FLOAT_CASTS(f32)

// Turns the nearest float32 into the truncated one with its last bit set, if it was inexact.
TF_FN f32 tf_make_odd(f32 nearest, pred rounded_out, pred rounded_in) {
  const u32 truncated = tf_bits_f32(nearest) - (rounded_out ? 1U : 0U);
  return tf_from_bits_f32(truncated | (u32)(rounded_out | rounded_in));
}

TF_FN f32 tf_round_to_odd_u64(u64 x) {
  const u64 back = tf_cast_f32_u64((f32)x);
  return tf_make_odd((f32)x, back > x, back < x);
}

TF_FN f32 tf_round_to_odd_i64(i64 x) {
  const f32 magnitude = tf_round_to_odd_u64((u64)tf_abs_i64(x));
  return x < 0 ? -magnitude : magnitude;
}

#if TF_HAS_F64
TF_FLOAT_CASTS(f64)
TF_BOTH_WAYS(f32, f64)

TF_FN f32 tf_round_to_odd_f64(f64 x) {
  const f64 back = tf_abs_f64((f64)(f32)x);
  return tf_make_odd((f32)x, back > tf_abs_f64(x), back < tf_abs_f64(x));
}
#endif

#undef TF_PLAIN_CAST
#undef TF_BOTH_WAYS
#undef TF_BOOL_CASTS
#undef TF_SATURATING_CAST
#undef TF_FLOAT_CASTS
