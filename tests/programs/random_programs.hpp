// Seeded programs and inputs, and what the tests of programs share.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>

#include "support/compare.hpp"
#include "support/devices.hpp"
#include "support/tensors.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {

inline constexpr ErrorKind refused = ErrorKind::InvalidArgument;
inline constexpr Device cpu;

/// Maps, reductions and views over one random domain and its broadcasts.
Program random_program(std::uint64_t seed);

/// Layers that end in an all-reduce each, in either order and with either operand first.
Program random_chip_program(std::uint64_t seed, int chips);

struct Inputs {
  NamedTensors tensors;

  operator NamedViews() const;  // NOLINT(google-explicit-constructor)
};

/// With `strided`, most of them are also permuted, reversed, sliced or misaligned.
Inputs random_inputs(const Program& program, std::uint64_t seed, Device device = {},
                     bool strided = false);

testing::AssertionResult same_outputs(const NamedTensors& expected, const NamedTensors& actual);

/// The text of a file in examples/programs.
std::string example(const std::string& name);

}  // namespace treefold::test
