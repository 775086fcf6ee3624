// Picks a few trials that together exercise everything that a long list does, for devices that
// compile a kernel for each trial.
#pragma once

#include <vector>

#include "trial.hpp"

namespace treefold::test {

/// Trials with every pair of op, type and schedule.
std::vector<Trial> cover_pairs(const std::vector<Trial>& trials);

/// Far fewer: trials with every part that kernels are generated from. The parts are each fold, cast
/// and element-wise function in each type; and each schedule with each combiner, element size and
/// number of passes.
std::vector<Trial> cover_kernel_parts(std::vector<Trial> trials);

}  // namespace treefold::test
