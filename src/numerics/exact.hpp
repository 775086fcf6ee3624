// Exact sums on the host. portable/exact_sum.inc explains the idea.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "numerics/host.hpp"
#include "treefold/dtype.hpp"

namespace treefold::numerics {

/// The digits that a state needs to hold any sum of up to 2^63 terms.
struct ExactFormat {
  int lowest;  ///< The exponent of the first digit; a multiple of 32.
  int digits;

  constexpr std::int64_t state_bytes() const;
};

/// For terms of this type, or for products of two.
constexpr ExactFormat exact_format(DType type, bool of_products) {
  if (!is_float(type)) return {0, (128 + 64) / 32};
  const int factors = of_products ? 2 : 1;
  const int digits_below_one = (factors * (type == DType::Float64 ? 1074 : 149) + 31) / 32;
  const int digits_above = (factors * (type == DType::Float64 ? 1024 : 128) + 64) / 32;
  return {-32 * digits_below_one, digits_below_one + digits_above};
}

inline constexpr ExactFormat widest_exact_format = exact_format(DType::Float64, true);

struct ExactDigits {
  int first = widest_exact_format.digits;
  int end = 0;
  u32 specials = 0;
  i64 count = 0;
  std::array<i64, widest_exact_format.digits> digits{};
};

inline int tf_leading_zeros(u32 x) { return std::countl_zero(x); }

#define TF_FN inline
#define TF_DIGIT(sum, i) (sum)->digits[i]
#define TF_EXACT_DIGITS widest_exact_format.digits
#define TF_EXACT_LOWEST widest_exact_format.lowest
#define TF_EXACT_TRACKS 1
// clang-format off
#include "numerics/portable/exact_sum.inc"
#include "numerics/portable/exact_result.inc"
// clang-format on
#undef TF_FN
#undef TF_DIGIT
#undef TF_EXACT_DIGITS
#undef TF_EXACT_LOWEST
#undef TF_EXACT_TRACKS

constexpr std::int64_t ExactFormat::state_bytes() const { return 4 * (TF_STATE_DIGITS + digits); }

/// A result of this type, which is no float8.
ExactTarget exact_target(DType result, bool divides, bool wraps = false);

/// A sum that takes terms of every type. Its cost follows the digits in use, and not their number.
class ExactAccumulator {
 public:
  /// The methods that add terms do not count them; this does.
  void count_terms(std::int64_t terms) { sum_.count += terms; }
  std::int64_t count() const { return sum_.count; }

  void add(double term) {
    const u64 bits = tf_bits_f64(term);
    sum_.specials |= tf_specials_f64(bits);
    tf_exact_add_f64(next_term(), bits);
  }

  void add_product(double a, double b) {
    sum_.specials |= tf_product_specials_f64(tf_bits_f64(a), tf_bits_f64(b));
    tf_exact_add_product_f64(next_term(), tf_bits_f64(a), tf_bits_f64(b));
  }

  /// Adds a * b, which are `int64_t` if `are_signed`.
  void add_integers(u64 a, u64 b, bool are_signed) {
    tf_exact_add_integers(next_term(), a, b, are_signed);
  }

  /// Adds value * 2^exponent, with the limits of `tf_exact_add`.
  void add_scaled(i64 value, int exponent) { tf_exact_add(next_term(), value, exponent); }

  /// Adds digits of any size, the first of which stands for 2^exponent, a multiple of 32.
  void add_digits(std::span<const i64> digits, int exponent) {
    const int first = (exponent - widest_exact_format.lowest) / 32;
    const int end = first + static_cast<int>(digits.size());
    tf_exact_use(next_term(), first, end + 1);
    i64 carry = 0;
    for (int i = first; i < end; ++i) {
      sum_.digits[i] += carry + static_cast<u32>(digits[i - first]);
      carry = digits[i - first] >> 32;
    }
    sum_.digits[end] += carry;
  }

  void add_specials(u32 specials) { sum_.specials |= specials; }

  /// Adds the sum and the count of a state.
  void add_state(const std::byte* state, ExactFormat format);

  /// These two leave the accumulator empty. The sum must fit `format`.
  void take_state(std::byte* state, ExactFormat format);
  void take_result(std::byte* result, ExactTarget target);

 private:
  /// Makes room for one more term.
  ExactDigits* next_term() {
    if (++uncarried_ > TF_TERMS_PER_CARRY) [[unlikely]] {
      tf_exact_carry(&sum_);
      uncarried_ = 1;
    }
    return &sum_;
  }

  void clear();

  ExactDigits sum_;
  int uncarried_ = 0;
};

/// The count of terms in a state, or -1 if its count or flags are such as no sum has.
std::int64_t checked_count(const std::byte* state);

}  // namespace treefold::numerics
