#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "treefold/error.hpp"

namespace treefold {

/// An element type. The two float8 types are for input only. A `Bool` is one byte, true if not 0.
/// Partial states store these numbers, so a new type goes at the end.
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

enum class DTypeKind : std::uint8_t { Float, Signed, Unsigned, Bool };

/// A row of the table of element types.
struct DTypeInfo {
  DType id;
  std::string_view name;        ///< As NumPy and PyTorch spell it.
  std::string_view short_name;  ///< As programs spell it.
  DTypeKind kind;
  int size;               ///< In bytes.
  int fraction_bits = 0;  ///< Of a float. The other bits are its sign and exponent.
};

inline constexpr auto dtype_table = std::to_array<DTypeInfo>({
    {DType::Float64, "float64", "f64", DTypeKind::Float, 8, 52},
    {DType::Float32, "float32", "f32", DTypeKind::Float, 4, 23},
    {DType::Float16, "float16", "f16", DTypeKind::Float, 2, 10},
    {DType::BFloat16, "bfloat16", "bf16", DTypeKind::Float, 2, 7},
    {DType::Float8E4M3FN, "float8_e4m3fn", "f8e4m3fn", DTypeKind::Float, 1, 3},
    {DType::Float8E5M2, "float8_e5m2", "f8e5m2", DTypeKind::Float, 1, 2},
    {DType::Int8, "int8", "i8", DTypeKind::Signed, 1},
    {DType::Int16, "int16", "i16", DTypeKind::Signed, 2},
    {DType::Int32, "int32", "i32", DTypeKind::Signed, 4},
    {DType::Int64, "int64", "i64", DTypeKind::Signed, 8},
    {DType::UInt8, "uint8", "u8", DTypeKind::Unsigned, 1},
    {DType::UInt16, "uint16", "u16", DTypeKind::Unsigned, 2},
    {DType::UInt32, "uint32", "u32", DTypeKind::Unsigned, 4},
    {DType::UInt64, "uint64", "u64", DTypeKind::Unsigned, 8},
    {DType::Bool, "bool", "bool", DTypeKind::Bool, 1},
});

constexpr const DTypeInfo& dtype_info(DType type) { return dtype_table[static_cast<int>(type)]; }

inline constexpr auto all_dtypes = [] {
  std::array<DType, dtype_table.size()> types{};
  for (std::size_t i = 0; i < types.size(); ++i) types[i] = dtype_table[i].id;
  return types;
}();

/// Bytes per element.
constexpr int size_of(DType type) { return dtype_info(type).size; }

constexpr bool is_float(DType type) { return dtype_info(type).kind == DTypeKind::Float; }
constexpr bool is_signed_integer(DType type) { return dtype_info(type).kind == DTypeKind::Signed; }
constexpr bool is_integer(DType type) {
  return is_signed_integer(type) || dtype_info(type).kind == DTypeKind::Unsigned;
}

/// The name that NumPy and PyTorch use: "float32", "bfloat16", "float8_e4m3fn", "bool".
std::string_view to_string(DType type);

/// The inverse of `to_string`.
DType parse_dtype(std::string_view name);

}  // namespace treefold
