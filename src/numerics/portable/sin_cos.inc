// sin and cos of any argument. With |x| = (n + f) pi/2, where n is whole and |f| <= 1/2, the result
// is the sine or cosine of r = f pi/2, and n modulo 4 says which and with what sign.
//
// n and f come from Payne and Hanek's reduction. |x| is an integer m times a power of two, so the
// leading bits of 2/pi only add multiples of 4 to n. The next three words, times m, give n and f in
// fixed point, with enough bits for the floats that lie nearest to a multiple of pi/2.
// The polynomials come from tools/fit_elementary.py.

// Word i of 2/pi, of which word 0 is the integer part.
TF_FN u32 tf_two_over_pi_u32(u32 i) {
  const u32 first = i & 2 ? (i & 1 ? 0xfc2757d1u : 0x4e441529u) : (i & 1 ? 0xa2f9836eu : 0u);
  const u32 last =
      i & 2 ? (i & 1 ? 0xfe5163abu : 0x3c439041u) : (i & 1 ? 0xdb629599u : 0xf534ddc0u);
  return i & 4 ? last : first;
}

// The 32 bits of 2/pi from bit `first` of those words.
TF_FN u32 tf_window_u32(u32 first) {
  const u32 next = tf_two_over_pi_u32((first >> 5) + 1);
  return tf_two_over_pi_u32(first >> 5) << (first & 31) | next >> 1 >> (~first & 31);
}

// sin(a + turns pi/2), for an `a` that is not negative.
TF_FN f32 tf_sin_turned_f32(f32 a, u32 turns) {
  const u32 m = (tf_bits_f32(a) & 0x007fffffu) | 0x00800000u;
  const u32 first = (tf_bits_f32(a) >> 23) - 120;
  const u64 lower = (u64)m * tf_window_u32(first + 32) + ((u64)m * tf_window_u32(first + 64) >> 32);
  const u32 top = m * tf_window_u32(first) + (u32)(lower >> 32);  // It has 30 bits of fraction.
  // f is the sum of three floats, and then of two.
  const f32 f0 = (f32)((i32)(top << 2) >> 8) * 0x1p-24f;
  const f32 f1 = (f32)(i32)((top & 63) << 18 | (u32)lower >> 14) * 0x1p-48f;
  const f32 f2 = (f32)(i32)((u32)lower & 0x3fffu) * 0x1p-62f;
  const f32 f = f0 + f1;
  const f32 rest = tf_fma_f32(f0 - f + f1 + f2, 0x1.921fb6p0f, f * -0x1.777a5cp-25f);
  const f32 reduced = tf_fma_f32(f, 0x1.921fb6p0f, rest);

  const pred is_small = a < 0.785f;
  const f32 r = is_small ? a : reduced;
  const f32 tail = is_small ? 0.0f : tf_fma_f32(f, 0x1.921fb6p0f, -reduced) + rest;
  const u32 n = turns + (is_small ? 0 : (top + 0x20000000u) >> 30);
  const f32 s = r * r;
  f32 p = -0x1.992cf6p-13f;
  p = tf_fma_f32(p, s, 0x1.1106e6p-7f);
  p = tf_fma_f32(p, s, -0x1.555544p-3f);
  f32 q = 0x1.99e912p-16f;
  q = tf_fma_f32(q, s, -0x1.6c0c2ap-10f);
  q = tf_fma_f32(q, s, 0x1.55554ap-5f);
  const f32 sine = r + tf_fma_f32(r * s, p, tail);
  const f32 cosine = 1.0f + tf_fma_f32(s, tf_fma_f32(s, q, -0.5f), -r * tail);
  const f32 y = n & 1 ? cosine : sine;
  return (n & 2 ? -y : y) + (a - a);  // NaN unless `a` is finite.
}

TF_FN f32 tf_sin_f32(f32 x) {
  const u32 sign = tf_bits_f32(x) & 0x80000000u;
  return tf_from_bits_f32(tf_bits_f32(tf_sin_turned_f32(tf_abs_f32(x), 0)) ^ sign);
}

TF_FN f32 tf_cos_f32(f32 x) { return tf_sin_turned_f32(tf_abs_f32(x), 1); }

#if TF_HAS_F64

TF_FN u64 tf_window_u64(u32 first) {
  const u64 two_over_pi[20] = {
      0x0000000000000000ul, 0xa2f9836e4e441529ul, 0xfc2757d1f534ddc0ul, 0xdb6295993c439041ul,
      0xfe5163abdebbc561ul, 0xb7246e3a424dd2e0ul, 0x06492eea09d1921cul, 0xfe1deb1cb129a73eul,
      0xe88235f52ebb4484ul, 0xe99c7026b45f7e41ul, 0x3991d639835339f4ul, 0x9c845f8bbdf9283bul,
      0x1ff897ffde05980ful, 0xef2f118b5a0a6d1ful, 0x6d367ecf27cb09b7ul, 0x4f463f669e5fea2dul,
      0x7527bac7ebe5f17bul, 0x3d0739f78a5292eaul, 0x6bfb5fb11f8d5d08ul, 0x56033046fc7b6babul};
  return two_over_pi[first >> 6] << (first & 63) |
         two_over_pi[(first >> 6) + 1] >> 1 >> (~first & 63);
}

// The upper half of a product of 128 bits.
TF_FN u64 tf_upper_product_u64(u64 a, u64 b) {
  const u64 first = (a >> 32) * (u32)b + ((u64)(u32)a * (u32)b >> 32);
  const u64 second = (b >> 32) * (u32)a + (u32)first;
  return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
}

TF_FN f64 tf_sin_turned_f64(f64 a, u32 turns) {
  const pred is_small = a < 0.785;
  const u64 m = (tf_bits_f64(a) & 0x000ffffffffffffful) | 0x0010000000000000ul;
  const u32 first = is_small ? 0 : (u32)(tf_bits_f64(a) >> 52) - 1013;
  const u64 middle = tf_window_u64(first + 64);
  const u64 lower = m * middle + tf_upper_product_u64(m, tf_window_u64(first + 128));
  const u64 carry = lower < m * middle ? 1 : 0;
  const u64 top = m * tf_window_u64(first) + tf_upper_product_u64(m, middle) + carry;
  const f64 f0 = (f64)((i64)(top << 2) >> 11) * 0x1p-53;
  const f64 f1 = (f64)(i64)((top & 511) << 44 | lower >> 20) * 0x1p-106;
  const f64 f2 = (f64)(i64)(lower & 0xfffffu) * 0x1p-126;
  const f64 f = f0 + f1;
  const f64 rest = tf_fma_f64(f0 - f + f1 + f2, 0x1.921fb54442d18p0, f * 0x1.1a62633145c07p-54);
  const f64 reduced = tf_fma_f64(f, 0x1.921fb54442d18p0, rest);

  const f64 r = is_small ? a : reduced;
  const f64 tail = is_small ? 0.0 : tf_fma_f64(f, 0x1.921fb54442d18p0, -reduced) + rest;
  const u32 n = turns + (is_small ? 0 : (u32)((top + 0x2000000000000000ul) >> 62));
  const f64 s = r * r;
  f64 p = 0x1.5d8e411d3cf7fp-33;
  p = tf_fma_f64(p, s, -0x1.ae5e54916ad7ap-26);
  p = tf_fma_f64(p, s, 0x1.71de355f1fb0cp-19);
  p = tf_fma_f64(p, s, -0x1.a01a019bf230ep-13);
  p = tf_fma_f64(p, s, 0x1.111111110f75dp-7);
  p = tf_fma_f64(p, s, -0x1.5555555555548p-3);
  f64 q = -0x1.8f9f6eada5814p-37;
  q = tf_fma_f64(q, s, 0x1.1ee9cccd8ad41p-29);
  q = tf_fma_f64(q, s, -0x1.27e4f7d903765p-22);
  q = tf_fma_f64(q, s, 0x1.a01a019c689f9p-16);
  q = tf_fma_f64(q, s, -0x1.6c16c16c14e4ap-10);
  q = tf_fma_f64(q, s, 0x1.555555555554ap-5);
  const f64 sine = r + tf_fma_f64(r * s, p, tail);
  const f64 cosine = 1.0 + tf_fma_f64(s, tf_fma_f64(s, q, -0.5), -r * tail);
  const f64 y = n & 1 ? cosine : sine;
  return (n & 2 ? -y : y) + (a - a);
}

TF_FN f64 tf_sin_f64(f64 x) {
  const u64 sign = tf_bits_f64(x) & 0x8000000000000000ul;
  return tf_from_bits_f64(tf_bits_f64(tf_sin_turned_f64(tf_abs_f64(x), 0)) ^ sign);
}

TF_FN f64 tf_cos_f64(f64 x) { return tf_sin_turned_f64(tf_abs_f64(x), 1); }

#endif
