#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>

#include "error.hpp"
#include "numerics/scalar.hpp"

namespace treefold::test {
namespace {

using namespace numerics;  // NOLINT(google-build-using-namespace)

TEST(Elementary, StaysWithinTwoUlps) {
  for (const ElementaryFunction& function : elementary_functions()) {
    const WorstError narrow = function.sweep_float32(0, 4099);
    EXPECT_LE(narrow.ulps, 2) << function.name << " of float32 " << narrow.input;
    const WorstError wide = function.sample_float64(1, 200'000);
    EXPECT_LE(wide.ulps, 2) << function.name << " of float64 " << wide.input;
  }
}

template <typename T>
void expect_special_values(T (*exp)(T), T (*log)(T), T (*tanh)(T)) {
  using Limits = std::numeric_limits<T>;
  const T infinity = Limits::infinity();
  const T tiny = Limits::denorm_min();
  for (const auto function : {exp, log, tanh}) {
    EXPECT_TRUE(std::isnan(function(Limits::quiet_NaN())));
    EXPECT_TRUE(std::isnan(function(-Limits::quiet_NaN())));
  }

  EXPECT_EQ(exp(T{0}), 1);
  EXPECT_EQ(exp(-T{0}), 1);
  EXPECT_EQ(exp(infinity), infinity);
  EXPECT_EQ(exp(-infinity), 0);
  EXPECT_FALSE(std::signbit(exp(-infinity)));
  EXPECT_EQ(exp(std::log(tiny)), tiny);

  EXPECT_EQ(log(1), 0);
  EXPECT_FALSE(std::signbit(log(1)));
  EXPECT_EQ(log(T{0}), -infinity);
  EXPECT_EQ(log(-T{0}), -infinity);
  EXPECT_EQ(log(infinity), infinity);
  EXPECT_EQ(log(tiny), std::log(tiny));
  EXPECT_TRUE(std::isnan(log(-tiny)));
  EXPECT_TRUE(std::isnan(log(-infinity)));

  EXPECT_EQ(tanh(infinity), 1);
  EXPECT_EQ(tanh(-infinity), -1);
  EXPECT_EQ(tanh(tiny), tiny);
  EXPECT_EQ(tanh(T{0}), 0);
  EXPECT_TRUE(std::signbit(tanh(-T{0})));
}

TEST(Elementary, GivesSpecialValues) {
  expect_special_values<float>(tf_exp_f32, tf_log_f32, tf_tanh_f32);
  expect_special_values<double>(tf_exp_f64, tf_log_f64, tf_tanh_f64);
}

TEST(Elementary, ExpOfNonPositiveHasTheBitsOfExp) {
  for (std::uint32_t bits = 0x80000000; bits <= 0xff800000; bits += 1U << 13) {
    const auto x = std::bit_cast<float>(bits);
    ASSERT_EQ(tf_bits_f32(tf_exp_non_positive_f32(x)), tf_bits_f32(tf_exp_f32(x))) << x;
    ASSERT_EQ(tf_bits_f64(tf_exp_non_positive_f64(x)), tf_bits_f64(tf_exp_f64(x))) << x;
  }
  EXPECT_TRUE(std::isnan(tf_exp_non_positive_f32(NAN)));
  EXPECT_TRUE(std::isnan(tf_exp_non_positive_f64(NAN)));
}

}  // namespace
}  // namespace treefold::test
