#pragma once

#include "ops/gradient_rule.hpp"

namespace treefold::ops {

extern const GradientRule cumsum_gradient;
extern const GradientRule cumprod_gradient;
extern const GradientRule running_extremum_gradient;  ///< Of `cummax` and `cummin`.

}  // namespace treefold::ops
