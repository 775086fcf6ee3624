#include "numerics/types.hpp"

#include <cmath>
#include <limits>

#include "core/float_environment.hpp"
#include "numerics/scalar.hpp"

namespace treefold::numerics {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

u64 all_bits(DType type) { return ~u64{0} >> (64 - 8 * size_of(type)); }

}  // namespace

u64 lowest_bits(DType type) {
  if (is_float(type)) return bits_of(type, -infinity);
  return is_signed_integer(type) ? highest_bits(type) + 1 : 0;
}

u64 highest_bits(DType type) {
  if (is_float(type)) return bits_of(type, infinity);
  if (type == DType::Bool) return 1;
  return all_bits(type) >> (is_signed_integer(type) ? 1 : 0);
}

u64 bits_of(DType type, double value) {
  const DefaultFloatEnvironment environment;
  // Read through a volatile, so that the rounding cannot move out of the environment's scope.
  const volatile double pinned = value;
  const f64 x = pinned;
  volatile u64 bits = 0;
  switch (type) {
    case DType::Float64: bits = tf_bits_f64(x); break;
    case DType::Float32: bits = tf_bits_f32(tf_cast_f64_f32(x)); break;
    case DType::Float16: bits = tf_cast_f32_f16(tf_round_to_odd_f64(x)); break;
    case DType::BFloat16: bits = tf_cast_f32_bf16(tf_round_to_odd_f64(x)); break;
    case DType::Bool: bits = x != 0 ? 1 : 0; break;
    case DType::UInt64: bits = tf_cast_f64_u64(x); break;
    default: bits = static_cast<u64>(tf_cast_f64_i64(x)) & all_bits(type);
  }
  return bits;
}

bool overflows(DType type, double value) {
  return std::isfinite(value) && bits_of(type, std::abs(value)) == highest_bits(type);
}

u64 working_bits(DType type, u64 bits) {
  switch (type) {
    case DType::Float16: return tf_bits_f32(tf_cast_f16_f32(static_cast<f16>(bits)));
    case DType::BFloat16: return tf_bits_f32(tf_cast_bf16_f32(static_cast<bf16>(bits)));
    case DType::Int8: return static_cast<u32>(tf_cast_i8_i32(static_cast<i8>(bits)));
    case DType::Int16: return static_cast<u32>(tf_cast_i16_i32(static_cast<i16>(bits)));
    default: return bits;
  }
}

}  // namespace treefold::numerics
