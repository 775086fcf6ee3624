// The portable numerics as plain C++ functions.
#pragma once

#include "numerics/host.hpp"

namespace treefold::numerics {

// Each file uses those before it.
// clang-format off
#define TF_FN inline
#include "numerics/portable/arithmetic.inc"
#include "numerics/portable/casts.inc"
#include "numerics/portable/combiners.inc"
#include "numerics/portable/exp.inc"
#include "numerics/portable/group_step.inc"
#include "numerics/portable/log.inc"
#include "numerics/portable/tanh.inc"
#undef TF_FN
// clang-format on

}  // namespace treefold::numerics
