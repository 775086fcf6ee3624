// The types and primitives that the files in portable/ expect to be defined, in standard C++.
#pragma once

#include <bit>
#include <cstdint>

#define TF_HAS_F64 1

namespace treefold::numerics {

using i8 = std::int8_t;
using i16 = std::int16_t;
using i32 = std::int32_t;
using i64 = std::int64_t;
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using f32 = float;
using f64 = double;
using f16 = u16;
using bf16 = u16;
using e4m3 = u8;
using e5m2 = u8;
using pred = bool;

inline f32 tf_fma_f32(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
inline f64 tf_fma_f64(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }
inline f32 tf_sqrt_f32(f32 a) { return __builtin_sqrtf(a); }
inline f64 tf_sqrt_f64(f64 a) { return __builtin_sqrt(a); }
inline f32 tf_abs_f32(f32 a) { return __builtin_fabsf(a); }
inline f64 tf_abs_f64(f64 a) { return __builtin_fabs(a); }
inline u32 tf_bits_f32(f32 a) { return std::bit_cast<u32>(a); }
inline u64 tf_bits_f64(f64 a) { return std::bit_cast<u64>(a); }
inline f32 tf_from_bits_f32(u32 bits) { return std::bit_cast<f32>(bits); }
inline f64 tf_from_bits_f64(u64 bits) { return std::bit_cast<f64>(bits); }

}  // namespace treefold::numerics
