// Which types arithmetic happens in, and the bits of notable values.
#pragma once

#include <cstdint>

#include "treefold/dtype.hpp"

namespace treefold::numerics {

constexpr bool is_float8(DType type) { return is_float(type) && size_of(type) == 1; }

/// The type that holds `type` exactly during arithmetic: float32 for narrower floats, int32 for
/// narrower integers (unsigned ones too), and otherwise the type itself.
constexpr DType working_type(DType type) {
  if (size_of(type) >= 4 || type == DType::Bool) return type;
  return is_float(type) ? DType::Float32 : DType::Int32;
}

/// The unsigned integer type of the same size.
constexpr DType unsigned_type(DType type) {
  switch (size_of(type)) {
    case 1: return DType::UInt8;
    case 2: return DType::UInt16;
    case 4: return DType::UInt32;
    default: return DType::UInt64;
  }
}

/// The bits of the least and greatest values of any type but float8: infinities for
/// floats. Like all bits here, they are zero-extended from the type's size.
std::uint64_t lowest_bits(DType type);
std::uint64_t highest_bits(DType type);

/// The bits of the greatest magnitude of a float type that is not a NaN; 0 for other types.
constexpr std::uint64_t greatest_magnitude_bits(DType type) {
  if (!is_float(type)) return 0;
  const std::uint64_t all = ~std::uint64_t{0} >> (65 - 8 * size_of(type));
  if (type == DType::Float8E4M3FN) return all - 1;  // It has one NaN, and no infinity.
  return all >> dtype_info(type).fraction_bits << dtype_info(type).fraction_bits;
}

/// The bits of `value` in any type but float8. Floats round to nearest even; integers must fit.
std::uint64_t bits_of(DType type, double value);

/// Whether `value` is finite, but rounds to an infinity in a float type other than float8.
bool overflows(DType type, double value);

/// The same value in the working type, for any type but float8.
std::uint64_t working_bits(DType type, std::uint64_t bits);

}  // namespace treefold::numerics
