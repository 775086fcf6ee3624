// The scalar steps of attention as plain C++ functions.
#pragma once

#include "numerics/scalar.hpp"

namespace treefold::numerics {

#define TF_FN inline
#include "numerics/portable/attention.inc"
#undef TF_FN

}  // namespace treefold::numerics
