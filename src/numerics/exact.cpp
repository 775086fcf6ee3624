#include "numerics/exact.hpp"

#include <algorithm>
#include <cstring>

namespace treefold::numerics {
namespace {

static_assert(std::endian::native == std::endian::little);

template <typename T>
T read_word(const std::byte* state, int word) {
  T value;
  std::memcpy(&value, state + 4 * word, sizeof value);
  return value;
}

template <typename T>
void write_word(std::byte* state, int word, T value) {
  std::memcpy(state + 4 * word, &value, sizeof value);
}

/// The accumulator's digit that is the first of a state.
int first_digit_of(ExactFormat format) { return (format.lowest - widest_exact_format.lowest) / 32; }

}  // namespace

ExactTarget exact_target(DType result, bool divides, bool wraps) {
  const i32 kind = is_float(result)            ? TF_TO_FLOAT
                   : is_signed_integer(result) ? TF_TO_SIGNED
                   : is_integer(result)        ? TF_TO_UNSIGNED
                                               : TF_TO_BOOL;
  return {kind, size_of(result), dtype_info(result).fraction_bits, divides, wraps};
}

void ExactAccumulator::add_state(const std::byte* state, ExactFormat format) {
  const auto flags = read_word<u32>(state, TF_STATE_FLAGS);
  sum_.count += read_word<i64>(state, 0);
  sum_.specials |= flags & TF_NOT_A_NUMBER;

  // Most digits are 0. They are passed over two at a time.
  int first = TF_STATE_DIGITS;
  int end = TF_STATE_DIGITS + format.digits;
  while (end - first >= 2 && read_word<u64>(state, first) == 0) first += 2;
  while (end - first >= 2 && read_word<u64>(state, end - 2) == 0) end -= 2;
  if (first == end) return;

  const int shift = first_digit_of(format) - TF_STATE_DIGITS;
  const i64 sign = (flags & TF_STATE_IS_NEGATIVE) != 0 ? -1 : 1;
  tf_exact_use(next_term(), shift + first, shift + end);
  for (int word = first; word < end; ++word) {
    sum_.digits[shift + word] += sign * read_word<u32>(state, word);
  }
}

void ExactAccumulator::take_state(std::byte* state, ExactFormat format) {
  std::memset(state, 0, format.state_bytes());
  write_word(state, 0, sum_.count);
  write_word(state, TF_STATE_FLAGS, tf_exact_settle(&sum_));
  const int first = first_digit_of(format);
  for (int i = std::max(sum_.first, first); i < std::min(sum_.end, first + format.digits); ++i) {
    write_word(state, TF_STATE_DIGITS + i - first, static_cast<u32>(sum_.digits[i]));
  }
  clear();
}

void ExactAccumulator::take_result(std::byte* result, ExactTarget target) {
  const u32 flags = tf_exact_settle(&sum_);
  const u64 bits = tf_exact_result(&sum_, flags, target);
  std::memcpy(result, &bits, target.size);
  clear();
}

void ExactAccumulator::clear() {
  tf_exact_clear(&sum_);
  uncarried_ = 0;
}

std::int64_t checked_count(const std::byte* state) {
  if (read_word<u32>(state, TF_STATE_FLAGS) > TF_STATE_IS_NEGATIVE) return -1;
  return std::max<i64>(read_word<i64>(state, 0), -1);
}

}  // namespace treefold::numerics
