// The scalar steps of attention. docs/attention-numerics.md says how they are put together.
//
// Each step has a form for three kinds of input: `narrow` for bfloat16 and float16, `f32` and
// `f64`.

#define TF_ATTENTION_LANES 8      // The interleaved chains of a divisor.
#define TF_ATTENTION_BLOCK 128    // The keys that share a maximum.
#define TF_ATTENTION_SEGMENT 512  // The keys that are summed apart from all others.

// The factor from a natural logarithm to a score. Narrow scores count in steps of 127 ln 2, so that
// a gap of 1 spans all of float32's exponents, and a GPU clamps a gap as it subtracts.
#define TF_SCORE_UNIT_narrow 0x1.743cfp-7F
#define TF_SCORE_UNIT_f32 1.0F
#define TF_SCORE_UNIT_f64 1.0

// The maximum of no scores: the least finite value, whose gap to a score of -inf is not NaN.
#define TF_NO_MAXIMUM_narrow (-0x1.fffffep127F)
#define TF_NO_MAXIMUM_f32 (-0x1.fffffep127F)
#define TF_NO_MAXIMUM_f64 (-0x1.fffffffffffffp1023)

// An entry of an additive mask hides its key if it is at most this, which is about half the least
// value of the mask's type. Adding a bias to that least value then leaves the key hidden.
#define TF_HIDING_f16 (-0x1p15F)
#define TF_HIDING_bf16 (-0x1p127F)
#define TF_HIDING_f32 (-0x1p127F)
#define TF_HIDING_f64 (-0x1p1023)

// 2^(-127 gap) for a gap from 0 to 1, within 1.2e-4 if that is normal. It is exactly 1 and 0 at the
// ends. The polynomial comes from tools/fit_elementary.py.
TF_FN f32 tf_weight_of_gap(f32 gap) {
  const f32 shifted = tf_fma_f32(gap, -127.0F, 0x1.8p23F);  // Its low bits are the nearest integer.
  const f32 r = tf_fma_f32(gap, -127.0F, 0x1.8p23F - shifted);
  f32 p = tf_fma_f32(0x1.bf3954p-5F, r, 0x1.f00fe8p-3F);
  p = tf_fma_f32(p, r, 0x1.630136p-1F);
  p = tf_fma_f32(p, r, 1.0F);
  return tf_from_bits_f32(tf_bits_f32(p) + (tf_bits_f32(shifted) << 23));
}

// The weight of a score, relative to a `top` that is no less.
TF_FN f32 tf_weight_narrow(f32 score, f32 top) {
  const f32 gap = top - score;
  const f32 weight = tf_weight_of_gap(gap < 0.0F ? 0.0F : gap > 1.0F ? 1.0F : gap);
  return gap == gap ? weight : gap;
}
TF_FN f32 tf_weight_f32(f32 score, f32 top) { return tf_exp_non_positive_f32(score - top); }
#if TF_HAS_F64
TF_FN f64 tf_weight_f64(f64 score, f64 top) { return tf_exp_non_positive_f64(score - top); }
#endif

#define TF_ATTENTION_STEPS(kind, T, infinity)                                                    \
  /* `factor` is the scale times the unit, and `bias` the mask's entry, or 0. */                 \
  TF_FN T tf_score_##kind(T product, T factor, T bias) {                                         \
    return tf_fma_##T(product, factor, bias * TF_SCORE_UNIT_##kind);                             \
  }                                                                                              \
  /* The tree over the TF_ATTENTION_LANES chains. */                                             \
  TF_FN T tf_join_lanes_##kind(const T* x) {                                                     \
    return ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7]));                    \
  }                                                                                              \
  /* Adds a segment's sum to the total. Each has the weight of its maximum under the new one. */ \
  TF_FN T tf_join_segment_##kind(T total, T total_weight, T sum, T sum_weight) {                 \
    return tf_fma_##T(sum, sum_weight, total * total_weight);                                    \
  }                                                                                              \
  TF_FN T tf_reciprocal_##kind(T divisor) { return divisor == 0 ? 0 : 1 / divisor; }             \
  /* What the backward pass is given: the top under which a query's weights add up to 1. */      \
  TF_FN T tf_log_sum_##kind(T maximum, T divisor) {                                              \
    return divisor == 0 ? tf_from_bits_##T(infinity)                                             \
                        : tf_fma_##T(tf_log_##T(divisor), TF_SCORE_UNIT_##kind, maximum);        \
  }

TF_ATTENTION_STEPS(narrow, f32, 0x7f800000U)
TF_ATTENTION_STEPS(f32, f32, 0x7f800000U)
#if TF_HAS_F64
TF_ATTENTION_STEPS(f64, f64, (u64)0x7ff00000U << 32)
#endif

#undef TF_ATTENTION_STEPS
