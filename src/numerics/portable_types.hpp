// What the portable numerics, and so all kernels, call each element type.
#pragma once

#include <string_view>

#include "treefold/dtype.hpp"

/// Calls `X(enumerator, name)` for each `DType`.
#define TREEFOLD_FOR_EACH_TYPE(X) \
  X(Float64, f64)                 \
  X(Float32, f32)                 \
  X(Float16, f16)                 \
  X(BFloat16, bf16)               \
  X(Float8E4M3FN, e4m3)           \
  X(Float8E5M2, e5m2)             \
  X(Int8, i8)                     \
  X(Int16, i16)                   \
  X(Int32, i32)                   \
  X(Int64, i64)                   \
  X(UInt8, u8)                    \
  X(UInt16, u16)                  \
  X(UInt32, u32)                  \
  X(UInt64, u64)                  \
  X(Bool, pred)

namespace treefold::numerics {

/// "f32", "bf16", "pred". The compiler reports a type that the list above lacks.
constexpr std::string_view portable_name(DType type) {
#define TREEFOLD_NAME(id, name) \
  case DType::id: return #name;
  switch (type) { TREEFOLD_FOR_EACH_TYPE(TREEFOLD_NAME) }
#undef TREEFOLD_NAME
  return {};
}

}  // namespace treefold::numerics
