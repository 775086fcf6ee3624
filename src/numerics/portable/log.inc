// log(x) = n ln 2 + f + f^2 p(f), where x = 2^n (1 + f) and 1 + f lies in [sqrt(1/2), sqrt(2)).
// The polynomials come from tools/fit_elementary.py.

TF_FN f32 tf_log_f32(f32 x) {
  const f32 normal = x * (x < 0x1p-126f ? 0x1p23f : 1.0f);
  // Adding the distance from sqrt(1/2) to 1 carries into the exponent field at sqrt(2).
  const u32 root_half = 0x3f3504f3u;
  const u32 bits = tf_bits_f32(normal) + (0x3f800000u - root_half);
  const f32 f = tf_from_bits_f32((bits & 0x007fffffu) + root_half) - 1.0f;
  // The field becomes a float as the low bits of 2^23.
  const f32 bias = x < 0x1p-126f ? 0x1p23f + 150.0f : 0x1p23f + 127.0f;
  const f32 n = tf_from_bits_f32((bits >> 23) | 0x4b000000u) - bias;
  f32 p = -0x1.325544p-4f;
  p = tf_fma_f32(p, f, 0x1.06ba7ap-3f);
  p = tf_fma_f32(p, f, -0x1.0fa71cp-3f);
  p = tf_fma_f32(p, f, 0x1.22b82p-3f);
  p = tf_fma_f32(p, f, -0x1.542238p-3f);
  p = tf_fma_f32(p, f, 0x1.99a01ap-3f);
  p = tf_fma_f32(p, f, -0x1.000434p-2f);
  p = tf_fma_f32(p, f, 0x1.555558p-2f);
  p = tf_fma_f32(p, f, -0x1.fffff8p-2f);
  const f32 y = tf_fma_f32(n, 0x1.62e43p-1f, f + tf_fma_f32(f * f, p, n * -0x1.05c61p-29f));

  const f32 infinity = tf_from_bits_f32(0x7f800000u);
  const f32 not_positive = x == 0.0f ? -infinity : tf_from_bits_f32(0x7fc00000u);
  const f32 positive = x == infinity ? x : y;
  return x > 0.0f ? positive : not_positive;
}

#if TF_HAS_F64

TF_FN f64 tf_log_f64(f64 x) {
  const f64 normal = x * (x < 0x1p-1022 ? 0x1p52 : 1.0);
  const u64 root_half = 0x3fe6a09e667f3bcdul;
  const u64 bits = tf_bits_f64(normal) + (0x3ff0000000000000ul - root_half);
  const f64 f = tf_from_bits_f64((bits & 0x000ffffffffffffful) + root_half) - 1.0;
  const f64 bias = x < 0x1p-1022 ? 0x1p52 + 1075.0 : 0x1p52 + 1023.0;
  const f64 n = tf_from_bits_f64((bits >> 52) | 0x4330000000000000ul) - bias;
  f64 p = -0x1.87bb6f5e015adp-6;
  p = tf_fma_f64(p, f, 0x1.cf2fa9ae35e0fp-5);
  p = tf_fma_f64(p, f, -0x1.01044a8271a6cp-4);
  p = tf_fma_f64(p, f, 0x1.bcfe817c5079fp-5);
  p = tf_fma_f64(p, f, -0x1.b4a8013cdb619p-5);
  p = tf_fma_f64(p, f, 0x1.dc62350f07e1ap-5);
  p = tf_fma_f64(p, f, -0x1.00c76fe2e6ed2p-4);
  p = tf_fma_f64(p, f, 0x1.116c60e2aa081p-4);
  p = tf_fma_f64(p, f, -0x1.248a25d7d34f4p-4);
  p = tf_fma_f64(p, f, 0x1.3b0d55f08d07bp-4);
  p = tf_fma_f64(p, f, -0x1.555569f93ef69p-4);
  p = tf_fma_f64(p, f, 0x1.745d5a431a0d6p-4);
  p = tf_fma_f64(p, f, -0x1.99999b11119b5p-4);
  p = tf_fma_f64(p, f, 0x1.c71c702251ceap-4);
  p = tf_fma_f64(p, f, -0x1.fffffff171217p-4);
  p = tf_fma_f64(p, f, 0x1.249249277f2dp-3);
  p = tf_fma_f64(p, f, -0x1.555555556def2p-3);
  p = tf_fma_f64(p, f, 0x1.99999999946eep-3);
  p = tf_fma_f64(p, f, -0x1.ffffffffffe51p-3);
  p = tf_fma_f64(p, f, 0x1.555555555556fp-2);
  p = tf_fma_f64(p, f, -0x1p-1);
  const f64 small = tf_fma_f64(f * f, p, n * 0x1.abc9e3b39803fp-56);
  const f64 y = tf_fma_f64(n, 0x1.62e42fefa39efp-1, f + small);

  const f64 infinity = tf_from_bits_f64(0x7ff0000000000000ul);
  const f64 not_positive = x == 0.0 ? -infinity : tf_from_bits_f64(0x7ff8000000000000ul);
  const f64 positive = x == infinity ? x : y;
  return x > 0.0 ? positive : not_positive;
}

#endif
