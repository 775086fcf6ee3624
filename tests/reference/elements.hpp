// Reads and writes the elements of host tensors, slowly and plainly.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "treefold/tensor.hpp"

namespace treefold::reference {

/// Holds every value of every element type exactly.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);

Number decode(DType type, std::uint64_t bits);

/// Floats round once to nearest even, and a NaN is the positive quiet one. Integers truncate and
/// saturate, NaN giving 0. A bool is whether the value is not 0.
std::uint64_t encode(DType type, Number value);

inline Number round_to(DType type, Number value) { return decode(type, encode(type, value)); }

/// An integer modulo 2^64.
inline std::uint64_t wrap(Number value) {
  return value < 0 ? -static_cast<std::uint64_t>(-value) : static_cast<std::uint64_t>(value);
}

/// The bits of each element, zero-extended, in row-major order of the view's axes.
std::vector<std::uint64_t> read_bits(const TensorView& view);
void write_bits(const TensorView& view, const std::vector<std::uint64_t>& bits);

std::vector<Number> read_numbers(const TensorView& view);

/// Dense, row-major tensors, aligned to 64 bytes.
Tensor from_bits(const TensorSpec& spec, const std::vector<std::uint64_t>& bits);
Tensor from_numbers(const TensorSpec& spec, const std::vector<Number>& values);

}  // namespace treefold::reference
