// The group step of a 16-bit matrix product: c plus 16 products, as Hopper's tensor cores add them.
//
// The hardware lines the 17 terms up below the greatest exponent E among them, cuts off what falls
// under 2^(E-25), adds the rest as integers, and cuts the sum to float32. Every cut is toward zero.
// A product's exponent is the sum of its factors', so its significand can be almost 4.

#define TF_GROUP_SIZE 16
#define TF_LEAST_EXPONENT_f16 (-14)
#define TF_LEAST_EXPONENT_bf16 (-126)

// floor(log2 |x|), but at least `least`. That of 0 is so low that it never decides a maximum.
TF_FN i32 tf_term_exponent(f32 x, i32 least) {
  return x == 0.0F ? -1000 : tf_max_i32((i32)(tf_bits_f32(x) >> 23 & 0xffU) - 127, least);
}

// |x| in units of 2^(exponent - 23), where `exponent` is that of `tf_term_exponent`.
TF_FN u32 tf_term_significand(f32 x, i32 least) {
  const i32 field = (i32)(tf_bits_f32(x) >> 23 & 0xffU);
  const u32 significand = (tf_bits_f32(x) & 0x7fffffU) | (field == 0 ? 0U : 0x800000U);
  return significand >> tf_min_i32(tf_max_i32(least + 127 - tf_max_i32(field, 1), 0), 31);
}

// A magnitude moved `places` down, with the sign bit of `sign`.
TF_FN i32 tf_aligned_term(u32 magnitude, i32 places, u32 sign) {
  const i32 kept = (i32)(magnitude >> tf_min_i32(places, 31));
  return sign >> 31 != 0 ? -kept : kept;
}

// sum * 2^exponent, cut toward zero. |sum| is at most 2^31 + 2^26.
TF_FN f32 tf_cut_to_f32(i64 sum, i32 exponent) {
  const u32 magnitude = (u32)tf_abs_i64(sum);
  const f32 nearest = (f32)magnitude;
  const u32 cut = tf_bits_f32(nearest) - ((u32)nearest > magnitude ? 1U : 0U);
  const i32 field = (i32)(cut >> 23) + exponent;
  const u32 fraction = cut & 0x7fffffU;
  const u32 subnormal = (fraction | 0x800000U) >> tf_min_i32(tf_max_i32(1 - field, 0), 31);
  const u32 finite = field > 0 ? (u32)field << 23 | fraction : subnormal;
  const u32 bits = field >= 255 ? 0x7f800000U : finite;
  return magnitude == 0 || bits == 0 ? 0.0F : tf_from_bits_f32(bits | (sum < 0 ? 0x80000000U : 0U));
}

TF_FN pred tf_is_finite_f32(f32 x) { return (tf_bits_f32(x) & 0x7f800000U) != 0x7f800000U; }

// `a` and `b` each hold TF_GROUP_SIZE values of a 16-bit type, widened to float32, and `least` is
// that type's TF_LEAST_EXPONENT. A group that is not full is filled with zeros on both sides.
TF_FN f32 tf_group_step(f32 c, const f32* a, const f32* b, i32 least) {
  const i32 c_exponent = tf_term_exponent(c, -126);
  i32 top = tf_max_i32(c_exponent, -133);
  f32 special = tf_is_finite_f32(c) ? 0.0F : c;  // the sum of the terms that are not finite
  for (int i = 0; i < TF_GROUP_SIZE; ++i) {
    top = tf_max_i32(top, tf_term_exponent(a[i], least) + tf_term_exponent(b[i], least));
    special += tf_is_finite_f32(a[i]) && tf_is_finite_f32(b[i]) ? 0.0F : a[i] * b[i];
  }

  i64 sum = tf_aligned_term(tf_term_significand(c, -126) << 2, top - c_exponent, tf_bits_f32(c));
  for (int i = 0; i < TF_GROUP_SIZE; ++i) {
    // A 16-bit type has at most 10 bits after the point, so the product has 20 of the 25.
    const u32 product =
        (tf_term_significand(a[i], least) >> 13) * (tf_term_significand(b[i], least) >> 13);
    const i32 exponent = tf_term_exponent(a[i], least) + tf_term_exponent(b[i], least);
    sum += tf_aligned_term(product << 5, top - exponent, tf_bits_f32(a[i]) ^ tf_bits_f32(b[i]));
  }
  return special == 0.0F ? tf_cut_to_f32(sum, top - 25) : special;
}
