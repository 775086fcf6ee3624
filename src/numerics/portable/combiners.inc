// The combiners whose state has several fields. The others are `tf_add_T`, `tf_mul_T`, `tf_min_T`
// and `tf_max_T`. An empty side, marked by its index or count, leaves the other side unchanged;
// back ends test for that only where it can occur.

// Whether a later element displaces an earlier one: the first NaN wins, and so does the first of
// equals.
#define TF_ARG_EXTREMA(T)                                  \
  TF_FN pred tf_argmin_displaces_##T(T later, T earlier) { \
    return (earlier == earlier) & !(later >= earlier);     \
  }                                                        \
  TF_FN pred tf_argmax_displaces_##T(T later, T earlier) { \
    return (earlier == earlier) & !(later <= earlier);     \
  }

// Chan's update of a mean and a sum of squared deviations. `share` is the right side's part of the
// total count, which is exactly 0.5 wherever the tree is full.
#define TF_MOMENTS(T)                                                                        \
  TF_FN T tf_moments_share_##T(i64 left_count, i64 right_count) {                            \
    return (T)right_count / (T)(left_count + right_count);                                   \
  }                                                                                          \
  TF_FN T tf_moments_mean_##T(T left_mean, T right_mean, T share) {                          \
    return tf_fma_##T(right_mean - left_mean, share, left_mean);                             \
  }                                                                                          \
  TF_FN T tf_moments_squares_##T(T left_mean, T right_mean, T left_squares, T right_squares, \
                                 T left_count, T share) {                                    \
    const T delta = right_mean - left_mean;                                                  \
    return tf_fma_##T(delta * (left_count * share), delta, left_squares + right_squares);    \
  }

// A product whose exponent has no bounds. The state (value, scalings) stands for
// value * step^(2 * scalings), where `step` is a large power of two. If the product of two values
// leaves the normal range, both are first multiplied by `step` or by its inverse, which is exact.
// So each product is rounded once, to the full precision.
//
// Multiplying by 0 or 1 never rescales, so that the identity (1, 0) leaves any state as it is.
#define TF_SCALED_MUL(T, least, greatest, step, inverse)                      \
  TF_FN bool tf_is_in_range_##T(T product) {                                  \
    return (tf_abs_##T(product) > least) & (tf_abs_##T(product) <= greatest); \
  }                                                                           \
  TF_FN T tf_scaled_mul_scalings_##T(T a, T b) {                              \
    const T size = tf_abs_##T(a * b);                                         \
    const T scalings = size > greatest ? (T)1 : size <= least ? (T) - 1 : 0;  \
    return ((a == 0) | (b == 0) | (a == 1) | (b == 1)) ? (T)0 : scalings;     \
  }                                                                           \
  TF_FN T tf_scaled_mul_##T(T a, T b, T scalings) {                           \
    const T factor = scalings > 0 ? inverse : scalings < 0 ? step : (T)1;     \
    const T scaled = (a * factor) * (b * factor);                             \
    return scaled == scaled ? scaled : a * b; /* If one is infinite. */       \
  }

TF_ARG_EXTREMA(f32)
TF_ARG_EXTREMA(i32)
TF_ARG_EXTREMA(u32)
TF_ARG_EXTREMA(i64)
TF_ARG_EXTREMA(u64)
TF_MOMENTS(f32)
TF_SCALED_MUL(f32, 0x1p-126F, 0x1.fffffep127F, 0x1p96F, 0x1p-96F)

#if TF_HAS_F64
TF_ARG_EXTREMA(f64)
TF_MOMENTS(f64)
TF_SCALED_MUL(f64, 0x1p-1022, 0x1.fffffffffffffp1023, 0x1p600, 0x1p-600)
#endif

#undef TF_ARG_EXTREMA
#undef TF_MOMENTS
#undef TF_SCALED_MUL
