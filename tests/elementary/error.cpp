#include "error.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "numerics/map_functions.hpp"

namespace treefold::test {
namespace {

using namespace numerics;  // NOLINT(google-build-using-namespace)

template <typename T, typename Wide>
double ulps(T result, Wide truth) {
  using Limits = std::numeric_limits<T>;
  constexpr double wrong = std::numeric_limits<double>::infinity();
  if (std::isnan(truth) || std::isnan(result)) {
    return std::isnan(truth) && std::isnan(result) ? 0 : wrong;
  }
  if (std::signbit(result) != std::signbit(truth)) return wrong;
  if (result == static_cast<T>(truth)) return 0;
  if (std::isinf(result) || std::isinf(static_cast<T>(truth))) return wrong;
  const int exponent = std::max(std::ilogb(truth), Limits::min_exponent - 1);
  return static_cast<double>(std::scalbn(std::abs(result - truth), Limits::digits - 1 - exponent));
}

template <float (*Ours)(float), double (*Truth)(double)>
WorstError sweep(std::uint64_t first, std::uint64_t step) {
  WorstError worst;
  for (std::uint64_t bits = first; bits < (1ULL << 32); bits += step) {
    const auto x = std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    worst.include({ulps(Ours(x), Truth(x)), x});
  }
  return worst;
}

template <double (*Ours)(double), long double (*Truth)(long double)>
WorstError sample(std::uint64_t seed, std::int64_t count) {
  constexpr std::array ranges{0x1p-8, 1.0, 4.0, 20.0, 760.0};
  std::mt19937_64 random(seed);
  WorstError worst;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint64_t bits = random();
    const double unit = static_cast<double>(static_cast<std::int64_t>(bits)) * 0x1p-63;
    const double x = i % 4 == 0 ? std::bit_cast<double>(bits) : unit * ranges[i % ranges.size()];
    worst.include({ulps(Ours(x), Truth(x)), x});
  }
  return worst;
}

}  // namespace

std::span<const ElementaryFunction> elementary_functions() {
  static constexpr std::array<ElementaryFunction, 6> functions{{
      {"exp", sweep<tf_exp_f32, ::exp>, sample<tf_exp_f64, ::expl>},
      {"log", sweep<tf_log_f32, ::log>, sample<tf_log_f64, ::logl>},
      {"tanh", sweep<tf_tanh_f32, ::tanh>, sample<tf_tanh_f64, ::tanhl>},
      {"sin", sweep<tf_sin_f32, ::sin>, sample<tf_sin_f64, ::sinl>},
      {"cos", sweep<tf_cos_f32, ::cos>, sample<tf_cos_f64, ::cosl>},
      {"erf", sweep<tf_erf_f32, ::erf>, sample<tf_erf_f64, ::erfl>},
  }};
  return functions;
}

}  // namespace treefold::test
