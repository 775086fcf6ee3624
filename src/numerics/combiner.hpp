// The few ways of combining two states that every reduction is built from. Their arithmetic is in
// portable/combiners.inc.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "treefold/dtype.hpp"

namespace treefold::numerics {

/// `T` below is a working type; only `Min` and `Max` take `Bool`, and `Moments` takes floats.
enum class Combiner : std::uint8_t {
  Add,      ///< {T}
  Mul,      ///< {T}
  Min,      ///< {T}: NaN wins, and -0 < +0.
  Max,      ///< {T}
  ArgMin,   ///< {T value, int64 index}: the first NaN, else the first of equals; index -1 is empty.
  ArgMax,   ///< {T value, int64 index}
  Moments,  ///< {T mean, T sum of squared deviations, int64 count}; count 0 is empty.
};

inline constexpr int max_fields = 3;

constexpr bool is_arg(Combiner combiner) {
  return combiner == Combiner::ArgMin || combiner == Combiner::ArgMax;
}

constexpr int field_count(Combiner combiner) {
  if (combiner == Combiner::Moments) return 3;
  return is_arg(combiner) ? 2 : 1;
}

constexpr DType field_type(Combiner combiner, DType type, int field) {
  return field > 0 && field == field_count(combiner) - 1 ? DType::Int64 : type;
}

/// Whether every order of combining gives the same bits. The arg-extrema are associative, but they
/// break ties by position, so a back end that reorders them must compare indices.
constexpr bool is_orderless(Combiner combiner, DType type) {
  if (combiner == Combiner::Min || combiner == Combiner::Max) return true;
  return field_count(combiner) == 1 && !is_float(type);
}

/// The bits of each field of the state that changes nothing.
std::array<std::uint64_t, max_fields> identity(Combiner combiner, DType type);

/// "add", "argmax": the stem of the combiner's name in portable/combiners.inc.
std::string_view to_string(Combiner combiner);

}  // namespace treefold::numerics
