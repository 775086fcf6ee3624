#include "reference/elementary.hpp"

#include <array>
#include <cmath>
#include <limits>

namespace treefold::reference {
namespace {

/// Polynomials start with their constant term.
template <typename T>
struct Constants;

template <>
struct Constants<float> {
  static constexpr float log2e = 0x1.715476p0F;
  static constexpr float ln2_high = 0x1.62e43p-1F;
  static constexpr float ln2_low = -0x1.05c61p-29F;
  static constexpr float root_half = 0x1.6a09e6p-1F;
  static constexpr std::array exp{1.0F,           1.0F,          0x1.fffff8p-2F, 0x1.55548ep-3F,
                                  0x1.555b96p-5F, 0x1.123bdp-7F, 0x1.685356p-10F};
  static constexpr std::array log{-0x1.fffff8p-2F, 0x1.555558p-2F,  -0x1.000434p-2F,
                                  0x1.99a01ap-3F,  -0x1.542238p-3F, 0x1.22b82p-3F,
                                  -0x1.0fa71cp-3F, 0x1.06ba7ap-3F,  -0x1.325544p-4F};
  static constexpr std::array tanh_near{-0x1.55553p-2F, 0x1.1106acp-3F, -0x1.b82ebep-5F,
                                        0x1.51d85cp-6F, -0x1.74a67p-8F};
  static constexpr std::array tanh_far{-0x1.fffffap0F, 0x1.fffdfap0F, -0x1.ffc3bep0F, 0x1.fc9accp0F,
                                       -0x1.e5052cp0F, 0x1.83f1ap0F,  -0x1.689628p-1F};
};

template <>
struct Constants<double> {
  static constexpr double log2e = 0x1.71547652b82fep0;
  static constexpr double ln2_high = 0x1.62e42fefa39efp-1;
  static constexpr double ln2_low = 0x1.abc9e3b39803fp-56;
  static constexpr double root_half = 0x1.6a09e667f3bcdp-1;
  static constexpr std::array exp{1.0,
                                  1.0,
                                  0x1.000000000000bp-1,
                                  0x1.555555555550fp-3,
                                  0x1.55555555502a2p-5,
                                  0x1.1111111122b4fp-7,
                                  0x1.6c16c1852b5b9p-10,
                                  0x1.a01a0144954e2p-13,
                                  0x1.a01997c871c33p-16,
                                  0x1.71deec6e2e7fbp-19,
                                  0x1.28af407b9b09fp-22,
                                  0x1.add75c3ccd658p-26};
  static constexpr std::array log{-0x1p-1,
                                  0x1.555555555556fp-2,
                                  -0x1.ffffffffffe51p-3,
                                  0x1.99999999946eep-3,
                                  -0x1.555555556def2p-3,
                                  0x1.249249277f2dp-3,
                                  -0x1.fffffff171217p-4,
                                  0x1.c71c702251ceap-4,
                                  -0x1.99999b11119b5p-4,
                                  0x1.745d5a431a0d6p-4,
                                  -0x1.555569f93ef69p-4,
                                  0x1.3b0d55f08d07bp-4,
                                  -0x1.248a25d7d34f4p-4,
                                  0x1.116c60e2aa081p-4,
                                  -0x1.00c76fe2e6ed2p-4,
                                  0x1.dc62350f07e1ap-5,
                                  -0x1.b4a8013cdb619p-5,
                                  0x1.bcfe817c5079fp-5,
                                  -0x1.01044a8271a6cp-4,
                                  0x1.cf2fa9ae35e0fp-5,
                                  -0x1.87bb6f5e015adp-6};
  static constexpr std::array tanh_near{
      -0x1.55555555554f9p-2,  0x1.111111110a79p-3,   -0x1.ba1ba1b4d294ep-5,  0x1.664f4772bbe3cp-6,
      -0x1.226e156d46d6bp-7,  0x1.d6cf1231371cap-9,  -0x1.7d67d491fa5dep-10, 0x1.336129ff4fe38p-11,
      -0x1.df3051564129dp-13, 0x1.43418dcbe31eep-14, -0x1.0d13ca8241777p-16};
  static constexpr std::array tanh_far{
      -0x1.fffffffffffe9p0,  0x1.fffffffffe4b8p0, -0x1.ffffffff47f3p0,  0x1.ffffffd8660e4p0,
      -0x1.fffffae894255p0,  0x1.ffff92bbcba14p0, -0x1.fff9b3b43d592p0, 0x1.ffbdf3e5974c4p0,
      -0x1.fe09edea23be4p0,  0x1.f5169e5f6e1c2p0, -0x1.d381715250078p0, 0x1.7bc03456f97a6p0,
      -0x1.c819988462e16p-1, 0x1.2086a166121f9p-2};
};

template <typename T, std::size_t Size>
T horner(const std::array<T, Size>& coefficients, T x) {
  T value = coefficients.back();
  for (std::size_t i = Size - 1; i > 0; --i) value = std::fma(value, x, coefficients[i - 1]);
  return value;
}

}  // namespace

template <typename T>
T exp(T x) {
  using C = Constants<T>;
  if (std::isnan(x)) return x;
  if (x < -1000) return 0;
  if (x > 1000) return std::numeric_limits<T>::infinity();
  // Numbers of this size have no fraction, so the fma rounds the exact product to an integer.
  const T large = T{1.5} / std::numeric_limits<T>::epsilon();
  const T n = std::fma(x, C::log2e, large) - large;
  const T r = std::fma(-n, C::ln2_low, std::fma(-n, C::ln2_high, x));
  return std::ldexp(horner(C::exp, r), static_cast<int>(n));
}

template <typename T>
T log(T x) {
  using C = Constants<T>;
  if (x == 0) return -std::numeric_limits<T>::infinity();
  if (x < 0) return std::numeric_limits<T>::quiet_NaN();
  if (!std::isfinite(x)) return x;
  int exponent = 0;
  T m = std::frexp(x, &exponent);
  if (m < C::root_half) {
    m *= 2;
    --exponent;
  }
  const T f = m - 1;
  const auto n = static_cast<T>(exponent);
  return std::fma(n, C::ln2_high, f + std::fma(f * f, horner(C::log, f), n * C::ln2_low));
}

template <typename T>
T tanh(T x) {
  using C = Constants<T>;
  const T a = std::abs(x);
  if (a < T{0.625}) return std::copysign(std::fma(a * a * horner(C::tanh_near, a * a), a, a), x);
  const T e = exp(-2 * a);
  return std::copysign(std::fma(e, horner(C::tanh_far, e), T{1}), x);
}

template float exp(float);
template double exp(double);
template float log(float);
template double log(double);
template float tanh(float);
template double tanh(double);

}  // namespace treefold::reference
