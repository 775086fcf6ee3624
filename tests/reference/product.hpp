#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace treefold::reference {

/// A subtree of `prod` in the accumulator `T`: as if exponents had no bounds, and plainly.
template <typename T>
struct Product {
  T fraction;
  std::int64_t exponent;
  T plain;

  static Product of(T term) { return split(term, 0, term); }

  friend Product operator*(const Product& a, const Product& b) {
    return split(a.fraction * b.fraction, a.exponent + b.exponent, a.plain * b.plain);
  }

  T value() const {
    const T unbounded = scaled(0);
    const bool plain_stands = std::abs(unbounded) <= std::numeric_limits<T>::min() &&
                              scaled(1) != 0 && plain != 0 &&
                              std::abs(plain - unbounded) <= std::numeric_limits<T>::denorm_min();
    return plain_stands ? plain : unbounded;
  }

 private:
  static Product split(T value, std::int64_t exponent, T plain) {
    int more = 0;
    const T fraction = std::isfinite(value) ? std::frexp(value, &more) : value;
    return {fraction, exponent + more, plain};
  }

  T scaled(int extra) const {
    return std::ldexp(fraction,
                      static_cast<int>(std::clamp<std::int64_t>(exponent + extra, -9999, 9999)));
  }
};

}  // namespace treefold::reference
