// With a = |x|, erf(a) is a + a p(a^2) below 1. From there on it is 1 - exp(q(a - 1)), which rounds
// to 1 before a reaches 6. It needs exp.inc. The polynomials come from tools/fit_elementary.py.

TF_FN f32 tf_erf_f32(f32 x) {
  const f32 a = tf_abs_f32(x);
  const f32 s = a * a;
  f32 p = 0x1.48edeep-14f;
  p = tf_fma_f32(p, s, -0x1.a3c95cp-11f);
  p = tf_fma_f32(p, s, 0x1.53ff92p-8f);
  p = tf_fma_f32(p, s, -0x1.b7f858p-6f);
  p = tf_fma_f32(p, s, 0x1.ce2cfp-4f);
  p = tf_fma_f32(p, s, -0x1.81273ep-2f);
  p = tf_fma_f32(p, s, 0x1.06eba8p-3f);
  const f32 t = (a > 6.0f ? 6.0f : a) - 1.0f;
  f32 q = -0x1.51d5d6p-18f;
  q = tf_fma_f32(q, t, 0x1.a786aep-13f);
  q = tf_fma_f32(q, t, -0x1.e16972p-10f);
  q = tf_fma_f32(q, t, 0x1.43a1ecp-7f);
  q = tf_fma_f32(q, t, -0x1.53ce6ep-5f);
  q = tf_fma_f32(q, t, -0x1.afae4ep-1f);
  q = tf_fma_f32(q, t, -0x1.51c9ap1f);
  q = tf_fma_f32(q, t, -0x1.d97fcp0f);
  const f32 small = tf_fma_f32(p, a, a);
  const f32 large = 1.0f - tf_exp_non_positive_f32(q);
  const u32 sign = tf_bits_f32(x) ^ tf_bits_f32(a);
  return tf_from_bits_f32(tf_bits_f32(a < 1.0f ? small : large) | sign);
}

#if TF_HAS_F64

TF_FN f64 tf_erf_f64(f64 x) {
  const f64 a = tf_abs_f64(x);
  const f64 s = a * a;
  f64 p = 0x1.2600810671331p-34;
  p = tf_fma_f64(p, s, -0x1.453261200b184p-30);
  p = tf_fma_f64(p, s, 0x1.fc0fdaf91b897p-27);
  p = tf_fma_f64(p, s, -0x1.5f8e89288ca2ap-23);
  p = tf_fma_f64(p, s, 0x1.b9ed791a90f17p-20);
  p = tf_fma_f64(p, s, -0x1.f4d31e13b86f4p-17);
  p = tf_fma_f64(p, s, 0x1.f9a334289efeap-14);
  p = tf_fma_f64(p, s, -0x1.c02db49267ac7p-11);
  p = tf_fma_f64(p, s, 0x1.565bcd126eb03p-8);
  p = tf_fma_f64(p, s, -0x1.b82ce312ab114p-6);
  p = tf_fma_f64(p, s, 0x1.ce2f21a04361p-4);
  p = tf_fma_f64(p, s, -0x1.812746b0379fdp-2);
  p = tf_fma_f64(p, s, 0x1.06eba8214db69p-3);
  const f64 t = (a > 6.0 ? 6.0 : a) - 1.0;
  f64 q = 0x1.2b2c3cde2b62ap-40;
  q = tf_fma_f64(q, t, -0x1.027e11b7cba88p-35);
  q = tf_fma_f64(q, t, 0x1.9bbd2a1ed226dp-32);
  q = tf_fma_f64(q, t, -0x1.8f397883bbfdfp-29);
  q = tf_fma_f64(q, t, 0x1.033d7629f3e24p-26);
  q = tf_fma_f64(q, t, -0x1.c3c23ebd36499p-25);
  q = tf_fma_f64(q, t, 0x1.a85d5e1123d5p-24);
  q = tf_fma_f64(q, t, 0x1.2e42764ed0125p-23);
  q = tf_fma_f64(q, t, -0x1.1418cef946051p-19);
  q = tf_fma_f64(q, t, 0x1.4255e8b59c599p-17);
  q = tf_fma_f64(q, t, -0x1.c79fc32bb7c75p-16);
  q = tf_fma_f64(q, t, 0x1.b8da9a9ea9601p-16);
  q = tf_fma_f64(q, t, 0x1.f1b3b947ade97p-13);
  q = tf_fma_f64(q, t, -0x1.033f66763da15p-9);
  q = tf_fma_f64(q, t, 0x1.48c9d3f3a4c29p-7);
  q = tf_fma_f64(q, t, -0x1.5477f09c3d7bfp-5);
  q = tf_fma_f64(q, t, -0x1.afabc11a2928bp-1);
  q = tf_fma_f64(q, t, -0x1.51c9b0006c23cp1);
  q = tf_fma_f64(q, t, -0x1.d97fbf27aa2a1p0);
  const f64 small = tf_fma_f64(p, a, a);
  const f64 large = 1.0 - tf_exp_non_positive_f64(q);
  const u64 sign = tf_bits_f64(x) ^ tf_bits_f64(a);
  return tf_from_bits_f64(tf_bits_f64(a < 1.0 ? small : large) | sign);
}

#endif
