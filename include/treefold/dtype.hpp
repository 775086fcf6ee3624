#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace treefold {

/// An element type. The two float8 types are for input only. A `Bool` is one byte, true if not 0.
enum class DType : std::uint8_t {
  Float64,
  Float32,
  Float16,
  BFloat16,
  Float8E4M3FN,
  Float8E5M2,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Bool,
};

inline constexpr std::array all_dtypes{
    DType::Float64,    DType::Float32, DType::Float16, DType::BFloat16, DType::Float8E4M3FN,
    DType::Float8E5M2, DType::Int8,    DType::Int16,   DType::Int32,    DType::Int64,
    DType::UInt8,      DType::UInt16,  DType::UInt32,  DType::UInt64,   DType::Bool};

/// Bytes per element.
constexpr int size_of(DType type) {
  constexpr std::array<int, all_dtypes.size()> sizes{8, 4, 2, 2, 1, 1, 1, 2, 4, 8, 1, 2, 4, 8, 1};
  return sizes[static_cast<int>(type)];
}

constexpr bool is_float(DType type) { return type <= DType::Float8E5M2; }
constexpr bool is_signed_integer(DType type) { return type >= DType::Int8 && type <= DType::Int64; }
constexpr bool is_integer(DType type) { return type >= DType::Int8 && type <= DType::UInt64; }

/// The name that NumPy and PyTorch use: "float32", "bfloat16", "float8_e4m3fn", "bool".
std::string_view to_string(DType type);

/// The inverse of `to_string`.
DType parse_dtype(std::string_view name);

}  // namespace treefold
