#include "ops/elementwise.hpp"

#include <cmath>
#include <numbers>

#include "numerics/types.hpp"

namespace treefold::ops {
namespace {

Term in_working_type(Term x) { return x.as(numerics::working_type(x.type())); }
Term one_plus(Term x) { return x.like(1) + x; }
Term negated(Term x) { return x.map(graph::Op::Neg); }
Term exponential(Term x) { return x.map(graph::Op::Exp); }

/// Whether a float64 has no fraction. Infinities have none.
Term is_whole(Term x) {
  const Term is_large = x.like(0x1p53) <= abs(x);
  return is_large | equal(x.as(DType::Int64).as(DType::Float64), x);
}

/// The first `count` of 64 bits, as an integer.
Term leading_bits(Term bits, int count) {
  const Term shifted = bits.map(graph::Op::ShiftRight, bits.like(64 - count));
  return count < 32 ? shifted.as(DType::Int32) : shifted;  // An int32 converts to a float faster.
}

int significant_bits(DType type) {
  switch (type) {
    case DType::Float64: return 53;
    case DType::Float32: return 24;
    case DType::Float16: return 11;
    default: return 8;
  }
}

}  // namespace

Term rsqrt(Term x) { return (1.0 / sqrt(in_working_type(x))).as(x.type()); }

Term sigmoid(Term x) {
  return (1.0 / one_plus(exponential(negated(in_working_type(x))))).as(x.type());
}

Term silu(Term x) {
  const Term v = in_working_type(x);
  return (v / one_plus(exponential(negated(v)))).as(x.type());
}

Term gelu(Term x) {
  const Term v = in_working_type(x);
  const Term gate = one_plus((v * (std::numbers::sqrt2 / 2)).map(graph::Op::Erf));
  return (v * 0.5 * gate).as(x.type());
}

Term gelu_tanh(Term x) {
  constexpr double sqrt_two_over_pi = 0.7978845608028654;
  const Term v = in_working_type(x);
  const Term inner = (v + v * v * v * 0.044715) * sqrt_two_over_pi;
  const Term gate = one_plus(inner.map(graph::Op::Tanh));
  return (v * 0.5 * gate).as(x.type());
}

// This and `log1p` are Kahan's: a quotient near 1 takes back the rounding of u.
Term expm1(Term x) {
  const Term v = x.as(DType::Float64);
  const Term u = exponential(v);
  const Term plain = u - u.like(1);
  const Term corrected = plain * (v / log(u));
  return select(equal(u, 1), v, select(abs(v) < 1, corrected, plain)).as(x.type());
}

Term log1p(Term x) {
  const Term v = x.as(DType::Float64);
  const Term u = one_plus(v);
  const Term corrected = log(u) * (v / (u - u.like(1)));
  const Term is_own_result = equal(u, 1);
  return select(is_own_result | equal(u, infinity), v, corrected).as(x.type());
}

// Winitzki's approximation has nearly 3 digits, and each of Halley's steps triples them.
Term erfinv(Term x) {
  constexpr double shape = 0.147;
  const Term v = x.as(DType::Float64);
  const Term a = abs(v);
  const Term w = abs(log(one_plus(a) * one_plus(negated(a))));
  const Term t = w * -0.5 + w.like(2 * std::numbers::inv_pi / shape);
  const Term u = w * (1 / shape);
  Term y = sqrt(u / (sqrt(square(t) + u) + t));
  for (int step = 0; step < 2; ++step) {
    const Term excess = y.map(graph::Op::Erf) - a;
    const Term newton = excess * exponential(square(y)) * (0.5 / std::numbers::inv_sqrtpi);
    y = y - newton / one_plus(y * newton);
  }
  y = select(equal(a, 1), y.like(infinity), y);
  y = select(v < 0, negated(y), y);
  return select(equal(v, 0), v, y).as(x.type());
}

Term pow(Term x, Term y) {
  const Term base = x.as(DType::Float64);
  const Term exponent = y.as(DType::Float64);
  const Term is_one = equal(abs(base), 1);
  const Term general = exponential(log(abs(base)) * exponent);
  const Term size = select(is_one | equal(exponent, 0), base.like(1), general);

  const Term whole = is_whole(exponent);
  const Term is_odd = whole & !is_whole(exponent * 0.5);
  const Term is_negative = base < 0;
  const Term has_sign = is_negative | (1.0 / base < 0);  // -0 has one too.
  const Term result = select(has_sign & is_odd, negated(size), size);
  const Term is_complex = is_negative & is_finite(base);
  return select(is_complex & !whole, base.like(nan), result).as(x.type());
}

Term uniform(Term bits, DType type) {
  const int count = significant_bits(type);
  const Term whole = leading_bits(bits, count).as(numerics::working_type(type));
  return (whole * std::ldexp(1, -count)).as(type);
}

// Box and Muller's method. The upper half of the bits gives the radius, and the lower the angle.
Term normal(Term bits, DType type) {
  const DType working = numerics::working_type(type);
  const Term upper = leading_bits(bits, 31).as(working);
  const Term radius = sqrt(log((upper + upper.like(0.5)) * 0x1p-31) * -2);
  const Term angle = bits.as(DType::Int32).as(working) * (std::numbers::pi * 0x1p-31);
  return (radius * angle.map(graph::Op::Cos)).as(type);
}

}  // namespace treefold::ops
