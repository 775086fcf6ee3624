// A C accumulator is a plain struct that holds the digits of an `ExactSum` in place.
#pragma once

#include "treefold/exact.hpp"
#include "treefold/treefold.h"

namespace treefold::c {

ExactSum load(const treefold_accumulator& accumulator);
void store(ExactSum& sum, treefold_accumulator& accumulator);

}  // namespace treefold::c
