// Element-wise operators on the working types.

#define TF_COMPARISONS(T)                                   \
  TF_FN pred tf_equal_##T(T a, T b) { return a == b; }      \
  TF_FN pred tf_less_##T(T a, T b) { return a < b; }        \
  TF_FN pred tf_less_equal_##T(T a, T b) { return a <= b; } \
  TF_FN T tf_select_##T(pred condition, T a, T b) { return condition ? a : b; }

#define TF_FLOAT_OPERATORS(T, quiet_nan)         \
  TF_COMPARISONS(T)                              \
  TF_FN T tf_neg_##T(T a) { return -a; }         \
  TF_FN T tf_add_##T(T a, T b) { return a + b; } \
  TF_FN T tf_sub_##T(T a, T b) { return a - b; } \
  TF_FN T tf_mul_##T(T a, T b) { return a * b; } \
  TF_FN T tf_div_##T(T a, T b) { return a / b; } \
  TF_FN T tf_canonical_##T(T a) { return a == a ? a : tf_from_bits_##T(quiet_nan); }

// Equal floats differ at most in the sign of zero, which joining their bits settles.
#define TF_FLOAT_EXTREMUM(name, T, beats, join)                         \
  TF_FN T tf_##name##_##T(T a, T b) {                                   \
    const T tie = tf_from_bits_##T(tf_bits_##T(a) join tf_bits_##T(b)); \
    const T best = a beats b ? a : b; /* b if either is NaN */          \
    const T settled = a == b ? tie : best;                              \
    return a == a ? settled : a;                                        \
  }

#define TF_INTEGER_EXTREMA(T)                            \
  TF_FN T tf_min_##T(T a, T b) { return a < b ? a : b; } \
  TF_FN T tf_max_##T(T a, T b) { return a > b ? a : b; }

// Signed overflow is undefined, so integers wrap in the unsigned type U.
#define TF_INTEGER_OPERATORS(T, U)                          \
  TF_COMPARISONS(T)                                         \
  TF_INTEGER_EXTREMA(T)                                     \
  TF_FN T tf_neg_##T(T a) { return (T)((U)0 - (U)a); }      \
  TF_FN T tf_add_##T(T a, T b) { return (T)((U)a + (U)b); } \
  TF_FN T tf_sub_##T(T a, T b) { return (T)((U)a - (U)b); } \
  TF_FN T tf_mul_##T(T a, T b) { return (T)((U)a * (U)b); }

#define TF_SIGNED_AND_UNSIGNED(T, U)                                                    \
  TF_INTEGER_OPERATORS(T, U)                                                            \
  TF_INTEGER_OPERATORS(U, U)                                                            \
  TF_FN T tf_abs_##T(T a) { return a < 0 ? tf_neg_##T(a) : a; }                         \
  TF_FN U tf_abs_##U(U a) { return a; }                                                 \
  TF_FN T tf_div_##T(T a, T b) { return b == 0 ? 0 : b == -1 ? tf_neg_##T(a) : a / b; } \
  TF_FN U tf_div_##U(U a, U b) { return b == 0 ? 0 : a / b; }

TF_FLOAT_OPERATORS(f32, 0x7fc00000U)
#ifndef TF_NATIVE_MIN_MAX
TF_FLOAT_EXTREMUM(min, f32, <, |)
TF_FLOAT_EXTREMUM(max, f32, >, &)
#endif

#if TF_HAS_F64
TF_FLOAT_OPERATORS(f64, (u64)0x7ff80000U << 32)
TF_FLOAT_EXTREMUM(min, f64, <, |)
TF_FLOAT_EXTREMUM(max, f64, >, &)
#endif

TF_SIGNED_AND_UNSIGNED(i32, u32)
TF_SIGNED_AND_UNSIGNED(i64, u64)

TF_COMPARISONS(pred)
TF_FN pred tf_not_pred(pred a) { return !a; }
TF_FN pred tf_min_pred(pred a, pred b) { return a & b; }
TF_FN pred tf_max_pred(pred a, pred b) { return a | b; }

#undef TF_COMPARISONS
#undef TF_FLOAT_OPERATORS
#undef TF_FLOAT_EXTREMUM
#undef TF_INTEGER_EXTREMA
#undef TF_INTEGER_OPERATORS
#undef TF_SIGNED_AND_UNSIGNED
