// The value of each bit pattern of the narrow floats that checkpoints hold but kernels do not read.
// Every one is exact in float32.
#pragma once

#include <array>
#include <limits>

namespace treefold::io {

constexpr float power_of_two(int exponent) {
  float value = 1;
  for (; exponent > 0; --exponent) value *= 2;
  for (; exponent < 0; ++exponent) value /= 2;
  return value;
}

/// A sign, an exponent and a mantissa, with subnormal numbers as in IEEE 754 but no infinities.
template <int ExponentBits, int MantissaBits>
constexpr auto finite_float_values(int bias) {
  constexpr int sign_bit = 1 << (ExponentBits + MantissaBits);
  std::array<float, 2 * sign_bit> values{};
  for (int code = 0; code < sign_bit; ++code) {
    const int exponent = code >> MantissaBits;
    const int significand = code % (1 << MantissaBits) + (exponent > 0 ? 1 << MantissaBits : 0);
    values[code] = static_cast<float>(significand) *
                   power_of_two((exponent > 0 ? exponent : 1) - bias - MantissaBits);
    values[sign_bit + code] = -values[code];
  }
  return values;
}

/// "FNUZ" types are finite, and use the pattern of -0 for their one NaN.
constexpr std::array<float, 256> with_unsigned_zero(std::array<float, 256> values) {
  values[0x80] = std::numeric_limits<float>::quiet_NaN();
  return values;
}

inline constexpr auto float8_e4m3fnuz_values = with_unsigned_zero(finite_float_values<4, 3>(8));
inline constexpr auto float8_e5m2fnuz_values = with_unsigned_zero(finite_float_values<5, 2>(16));
inline constexpr auto float4_e2m1fn_values = finite_float_values<2, 1>(1);

/// The scale of a microscaling (MX) block: an exponent alone, with no sign and no zero.
inline constexpr auto float8_e8m0fnu_values = [] {
  std::array<float, 256> values{};
  for (int code = 0; code < 255; ++code) values[code] = power_of_two(code - 127);
  values[255] = std::numeric_limits<float>::quiet_NaN();
  return values;
}();

}  // namespace treefold::io
