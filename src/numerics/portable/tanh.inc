// With a = |x|, tanh(a) is a + a^3 p(a^2) below 0.625. From there on it is 1 + e q(e), where
// e = exp(-2a) and q(e) stands for -2 / (1 + e), which saves a division. It needs exp.inc.
// The polynomials come from tools/fit_elementary.py.

TF_FN f32 tf_tanh_f32(f32 x) {
  const f32 a = tf_abs_f32(x);
  const f32 s = a * a;
  f32 p = -0x1.74a67p-8f;
  p = tf_fma_f32(p, s, 0x1.51d85cp-6f);
  p = tf_fma_f32(p, s, -0x1.b82ebep-5f);
  p = tf_fma_f32(p, s, 0x1.1106acp-3f);
  p = tf_fma_f32(p, s, -0x1.55553p-2f);
  const f32 e = tf_exp_non_positive_f32(-2.0f * a);
  f32 q = -0x1.689628p-1f;
  q = tf_fma_f32(q, e, 0x1.83f1ap0f);
  q = tf_fma_f32(q, e, -0x1.e5052cp0f);
  q = tf_fma_f32(q, e, 0x1.fc9accp0f);
  q = tf_fma_f32(q, e, -0x1.ffc3bep0f);
  q = tf_fma_f32(q, e, 0x1.fffdfap0f);
  q = tf_fma_f32(q, e, -0x1.fffffap0f);
  const f32 small = tf_fma_f32(s * p, a, a);
  const f32 large = tf_fma_f32(e, q, 1.0f);
  const u32 sign = tf_bits_f32(x) ^ tf_bits_f32(a);
  return tf_from_bits_f32(tf_bits_f32(a < 0.625f ? small : large) | sign);
}

#if TF_HAS_F64

TF_FN f64 tf_tanh_f64(f64 x) {
  const f64 a = tf_abs_f64(x);
  const f64 s = a * a;
  f64 p = -0x1.0d13ca8241777p-16;
  p = tf_fma_f64(p, s, 0x1.43418dcbe31eep-14);
  p = tf_fma_f64(p, s, -0x1.df3051564129dp-13);
  p = tf_fma_f64(p, s, 0x1.336129ff4fe38p-11);
  p = tf_fma_f64(p, s, -0x1.7d67d491fa5dep-10);
  p = tf_fma_f64(p, s, 0x1.d6cf1231371cap-9);
  p = tf_fma_f64(p, s, -0x1.226e156d46d6bp-7);
  p = tf_fma_f64(p, s, 0x1.664f4772bbe3cp-6);
  p = tf_fma_f64(p, s, -0x1.ba1ba1b4d294ep-5);
  p = tf_fma_f64(p, s, 0x1.111111110a79p-3);
  p = tf_fma_f64(p, s, -0x1.55555555554f9p-2);
  const f64 e = tf_exp_non_positive_f64(-2.0 * a);
  f64 q = 0x1.2086a166121f9p-2;
  q = tf_fma_f64(q, e, -0x1.c819988462e16p-1);
  q = tf_fma_f64(q, e, 0x1.7bc03456f97a6p0);
  q = tf_fma_f64(q, e, -0x1.d381715250078p0);
  q = tf_fma_f64(q, e, 0x1.f5169e5f6e1c2p0);
  q = tf_fma_f64(q, e, -0x1.fe09edea23be4p0);
  q = tf_fma_f64(q, e, 0x1.ffbdf3e5974c4p0);
  q = tf_fma_f64(q, e, -0x1.fff9b3b43d592p0);
  q = tf_fma_f64(q, e, 0x1.ffff92bbcba14p0);
  q = tf_fma_f64(q, e, -0x1.fffffae894255p0);
  q = tf_fma_f64(q, e, 0x1.ffffffd8660e4p0);
  q = tf_fma_f64(q, e, -0x1.ffffffff47f3p0);
  q = tf_fma_f64(q, e, 0x1.fffffffffe4b8p0);
  q = tf_fma_f64(q, e, -0x1.fffffffffffe9p0);
  const f64 small = tf_fma_f64(s * p, a, a);
  const f64 large = tf_fma_f64(e, q, 1.0);
  const u64 sign = tf_bits_f64(x) ^ tf_bits_f64(a);
  return tf_from_bits_f64(tf_bits_f64(a < 0.625 ? small : large) | sign);
}

#endif
