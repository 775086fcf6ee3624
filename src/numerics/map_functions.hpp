// The portable functions that only maps use, as plain C++ functions. They stand apart from
// scalar.hpp, which every CPU kernel includes.
#pragma once

#include "numerics/scalar.hpp"

namespace treefold::numerics {

#define TF_FN inline
#include "numerics/portable/erf.inc"
#include "numerics/portable/philox.inc"
#include "numerics/portable/sin_cos.inc"
#undef TF_FN

}  // namespace treefold::numerics
