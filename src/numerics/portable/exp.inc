// exp(x) = 2^n exp(r), where n is the integer nearest to x / ln 2 and r = x - n ln 2.
// The polynomials come from tools/fit_elementary.py.

// Adding `shifter`, 1.5 * 2^23 + 127 + b, leaves the exponent field of 2^(n + b) in the low bits of
// the sum. The polynomial is 2^-64 exp(r), so the result is 2^(b - 64) exp(x). With b = 64 both
// factors are normal even where their product is not, and a subnormal result is rounded once.
TF_FN f32 tf_exp_shifted_f32(f32 x, f32 shifter) {
  // At the clamp the field is 0, which spares masked elements the slow underflow of some CPUs.
#ifdef TF_NATIVE_MIN_MAX
  x = tf_max_f32(x, -132.5f);
#else
  x = x < -132.5f ? -132.5f : x;
#endif
  const f32 shifted = tf_fma_f32(x, 0x1.715476p0f, shifter);
  const f32 n = shifted - shifter;
  const f32 r = tf_fma_f32(n, 0x1.05c61p-29f, tf_fma_f32(n, -0x1.62e43p-1f, x));
  f32 p = 0x1.685356p-74f;
  p = tf_fma_f32(p, r, 0x1.123bdp-71f);
  p = tf_fma_f32(p, r, 0x1.555b96p-69f);
  p = tf_fma_f32(p, r, 0x1.55548ep-67f);
  p = tf_fma_f32(p, r, 0x1.fffff8p-66f);
  p = tf_fma_f32(p, r, 0x1p-64f);
  p = tf_fma_f32(p, r, 0x1p-64f);
  return p * tf_from_bits_f32(tf_bits_f32(shifted) << 23);
}

// The bits of tf_exp_f32 where x is NaN or at most 0, and some value elsewhere.
TF_FN f32 tf_exp_non_positive_f32(f32 x) { return tf_exp_shifted_f32(x, 0x1.8p23f + 191.0f); }

// Above 0, b is -32 so that the field cannot overflow.
TF_FN f32 tf_exp_f32(f32 x) {
  const f32 shifter = x > 0.0f ? 0x1.8p23f + 95.0f : 0x1.8p23f + 191.0f;
  const f32 rest = x > 0.0f ? 0x1p96f : 1.0f;
  return tf_exp_shifted_f32(x > 89.0f ? 89.0f : x, shifter) * rest;
}

#if TF_HAS_F64

// As above: `shifter` is 1.5 * 2^52 + 1023 + b, and the result is 2^(b - 64) exp(x).
TF_FN f64 tf_exp_shifted_f64(f64 x, f64 shifter) {
  x = x < -753.5 ? -753.5 : x;
  const f64 shifted = tf_fma_f64(x, 0x1.71547652b82fep0, shifter);
  const f64 n = shifted - shifter;
  const f64 r = tf_fma_f64(n, -0x1.abc9e3b39803fp-56, tf_fma_f64(n, -0x1.62e42fefa39efp-1, x));
  f64 p = 0x1.add75c3ccd658p-90;
  p = tf_fma_f64(p, r, 0x1.28af407b9b09fp-86);
  p = tf_fma_f64(p, r, 0x1.71deec6e2e7fbp-83);
  p = tf_fma_f64(p, r, 0x1.a01997c871c33p-80);
  p = tf_fma_f64(p, r, 0x1.a01a0144954e2p-77);
  p = tf_fma_f64(p, r, 0x1.6c16c1852b5b9p-74);
  p = tf_fma_f64(p, r, 0x1.1111111122b4fp-71);
  p = tf_fma_f64(p, r, 0x1.55555555502a2p-69);
  p = tf_fma_f64(p, r, 0x1.555555555550fp-67);
  p = tf_fma_f64(p, r, 0x1.000000000000bp-65);
  p = tf_fma_f64(p, r, 0x1p-64);
  p = tf_fma_f64(p, r, 0x1p-64);
  return p * tf_from_bits_f64(tf_bits_f64(shifted) << 52);
}

TF_FN f64 tf_exp_non_positive_f64(f64 x) { return tf_exp_shifted_f64(x, 0x1.8p52 + 1087.0); }

TF_FN f64 tf_exp_f64(f64 x) {
  const f64 shifter = x > 0.0 ? 0x1.8p52 + 991.0 : 0x1.8p52 + 1087.0;
  const f64 rest = x > 0.0 ? 0x1p96 : 1.0;
  return tf_exp_shifted_f64(x > 710.0 ? 710.0 : x, shifter) * rest;
}

#endif
