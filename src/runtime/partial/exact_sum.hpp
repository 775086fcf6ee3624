#pragma once

#include "numerics/exact.hpp"
#include "treefold/exact.hpp"

namespace treefold {

struct ExactSum::Impl : numerics::ExactAccumulator {};

}  // namespace treefold
