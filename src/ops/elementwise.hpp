// Element-wise functions that are formulas in the graph's own maps. Each rounds to the type of `x`
// once, at the end. docs/numerics.md gives their errors.
#pragma once

#include "ops/term.hpp"

namespace treefold::ops {

// These work in float32, or in float64 for float64.
Term rsqrt(Term x);
Term sigmoid(Term x);
Term silu(Term x);
Term gelu(Term x);
Term gelu_tanh(Term x);

// These work in float64.
Term expm1(Term x);
Term log1p(Term x);
Term erfinv(Term x);
Term pow(Term x, Term y);  ///< With the special cases of C's.

// These turn 64 random bits into a float of `type`.
Term uniform(Term bits, DType type);  ///< From 0 to below 1.
Term normal(Term bits, DType type);

}  // namespace treefold::ops
