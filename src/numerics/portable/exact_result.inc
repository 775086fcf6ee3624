// Turns an exact sum (exact_sum.inc) into a result, with one rounding, or into a state. It uses
// only integers, so it needs no float64 and no floating-point mode matters.

// A state is 32-bit words: the count of terms in two, then flags, then the digits of the sum's
// magnitude. The flags are its `specials`, and its sign.
enum { TF_STATE_FLAGS = 2, TF_STATE_DIGITS = 3, TF_STATE_IS_NEGATIVE = 4 };

enum { TF_TO_STATE, TF_TO_FLOAT, TF_TO_SIGNED, TF_TO_UNSIGNED, TF_TO_BOOL };

// What is to become of a sum.
struct ExactTarget {
  i32 kind;
  i32 size;  // In bytes.
  i32 fraction_bits;
  i16 divides;  // By the count, for a mean.
  i16 wraps;    // It is a sum of integers, of which the last 64 bits are wanted.
};

// Leaves the sum's magnitude in its digits, and gives the flags of its state. Equal sums end up
// with equal digits. Nothing more may be added until it is cleared.
TF_FN u32 tf_exact_settle(ExactDigits* sum) {
  tf_exact_carry(sum);
  int top = sum->end - 1;
  while (top >= sum->first && TF_DIGIT(sum, top) == 0) --top;
  const bool is_negative = top >= sum->first && TF_DIGIT(sum, top) < 0;
  i64 borrow = 0;
  for (int i = sum->first; i <= top; ++i) {
    const i64 digit = (is_negative ? -TF_DIGIT(sum, i) : TF_DIGIT(sum, i)) + borrow;
    TF_DIGIT(sum, i) = sum->specials != 0 ? 0 : (u32)digit;
    borrow = digit >> 32;
  }
  return sum->specials != 0 ? sum->specials : is_negative ? (u32)TF_STATE_IS_NEGATIVE : 0;
}

// Two neighbouring digits of a settled sum, of which digit `upper` is the higher.
TF_FN u64 tf_exact_pair(const ExactDigits* sum, int upper) {
  const u64 high = upper >= 0 ? (u64)TF_DIGIT(sum, upper) : 0;
  return high << 32 | (upper >= 1 ? (u64)TF_DIGIT(sum, upper - 1) : 0);
}

// One step of long division in base 2^32 (Knuth's algorithm D): gives the next digit of the
// quotient. `divisor` has its top bit set, and is greater than the remainder.
TF_FN u64 tf_divide_step(u64* remainder, u32 next, u64 divisor) {
  const u64 leading = divisor >> 32;
  u64 digit = *remainder / leading;
  u64 rest = *remainder - digit * leading;
  while (rest >> 32 == 0 && (digit >> 32 != 0 || digit * (u32)divisor > (rest << 32 | next))) {
    --digit;
    rest += leading;
  }
  *remainder = (*remainder << 32 | next) - digit * divisor;
  return digit;
}

// A magnitude, cut toward zero to bits * 2^exponent. The top bit is set, unless all are 0.
struct LeadingBits {
  u64 bits;
  int exponent;
  bool is_cut;
};

// The leading bits of a settled sum's magnitude over `divisor`, which is not 0.
TF_FN struct LeadingBits tf_exact_quotient(const ExactDigits* sum, u64 divisor) {
  struct LeadingBits result = {0, 0, false};
  int top = sum->end - 1;
  while (top >= sum->first && TF_DIGIT(sum, top) == 0) --top;
  if (top < sum->first) return result;

  const int shift = tf_leading_zeros((u32)TF_DIGIT(sum, top));
  u64 high = tf_exact_pair(sum, top) << shift | tf_exact_pair(sum, top - 1) << shift >> 32;
  u64 low = tf_exact_pair(sum, top - 2) << shift | tf_exact_pair(sum, top - 3) << shift >> 32;
  result.exponent = TF_EXACT_LOWEST + 32 * (top - 1) - shift;
  result.is_cut = (u32)(tf_exact_pair(sum, top - 3) << shift) != 0;
  for (int i = sum->first; i < top - 4; ++i) result.is_cut |= TF_DIGIT(sum, i) != 0;
  if (divisor == 1) {
    result.bits = high;
    result.is_cut |= low != 0;
    return result;
  }

  const int scale = divisor >> 32 != 0 ? tf_leading_zeros((u32)(divisor >> 32))
                                       : 32 + tf_leading_zeros((u32)divisor);
  divisor <<= scale;
  result.exponent += scale - 64;
  if (high >= divisor) {  // The quotient would have 65 bits.
    result.is_cut |= (low & 1) != 0;
    low = high << 63 | low >> 1;
    high >>= 1;
    ++result.exponent;
  }
  result.bits = tf_divide_step(&high, (u32)(low >> 32), divisor) << 32;
  result.bits |= tf_divide_step(&high, (u32)low, divisor);
  result.is_cut |= high != 0;
  return result;
}

// Rounds to nearest even.
TF_FN u64 tf_exact_float(struct LeadingBits x, u32 specials, bool is_negative, int size,
                         int fraction_bits) {
  const int greatest_field = (1 << (8 * size - 1 - fraction_bits)) - 1;
  const u64 infinity = (u64)greatest_field << fraction_bits;
  const u64 sign = is_negative ? (u64)1 << (8 * size - 1) : 0;
  if (specials == TF_NOT_A_NUMBER) return infinity | infinity >> 1;
  if (specials != 0) return sign | infinity;
  if (x.bits == 0) return 0;

  const int field = x.exponent + 63 + greatest_field / 2;
  if (field >= greatest_field) return sign | infinity;
  const int dropped = 63 - fraction_bits + (field < 1 ? 1 - field : 0);
  if (dropped > 64) return sign;
  const u64 kept = x.bits >> 1 >> (dropped - 1);
  const u64 rest = x.bits << (64 - dropped);
  const bool rounds_up = rest >> 63 != 0 && (rest << 1 != 0 || x.is_cut || (kept & 1) != 0);
  // The leading bit of `kept` adds 1 to the field, and so may rounding up.
  return sign | (((u64)(field < 1 ? 0 : field - 1) << fraction_bits) + kept + (rounds_up ? 1 : 0));
}

// Truncates and saturates, as a cast does.
TF_FN u64 tf_exact_integer(struct LeadingBits x, u32 specials, bool is_negative, int size,
                           bool is_signed) {
  if (specials == TF_NOT_A_NUMBER) return 0;
  const u64 greatest = ~(u64)0 >> (64 - 8 * size) >> (is_signed ? 1 : 0);
  const u64 limit = !is_negative ? greatest : is_signed ? greatest + 1 : 0;
  const bool is_huge = specials != 0 || x.exponent > 0;
  const u64 whole = is_huge ? limit : x.exponent > -64 ? x.bits >> -x.exponent : 0;
  const u64 magnitude = whole < limit ? whole : limit;
  return is_negative ? 0 - magnitude : magnitude;
}

// The bits of the result for a settled sum with these flags, in its last `target.size` bytes.
TF_FN u64 tf_exact_result(const ExactDigits* sum, u32 flags, struct ExactTarget target) {
  const bool is_negative = flags == TF_STATE_IS_NEGATIVE || flags == TF_MINUS_INFINITY;
  if (target.wraps) {
    const u64 magnitude = tf_exact_pair(sum, 1 - TF_EXACT_LOWEST / 32);
    if (target.kind == TF_TO_BOOL) return magnitude != 0;
    return is_negative ? 0 - magnitude : magnitude;
  }
  const u64 divisor = target.divides ? (u64)sum->count : 1;
  const u32 specials = divisor == 0 ? (u32)TF_NOT_A_NUMBER : sum->specials;
  const struct LeadingBits x = tf_exact_quotient(sum, divisor == 0 ? 1 : divisor);
  if (target.kind == TF_TO_BOOL) return specials != 0 || x.bits != 0;
  if (target.kind == TF_TO_FLOAT) {
    return tf_exact_float(x, specials, is_negative, target.size, target.fraction_bits);
  }
  return tf_exact_integer(x, specials, is_negative, target.size, target.kind == TF_TO_SIGNED);
}
