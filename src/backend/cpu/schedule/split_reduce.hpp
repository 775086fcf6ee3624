// Splits a reduction into two, so that tiles can follow memory.
//
// The tree fixes the order of the reduced axes, but kept axes may be read in any order. If the last
// reduced axes make up whole subtrees, each subtree can be folded as a row of its own, and the
// other reduced axes then count as kept. A second, much smaller reduction merges the states. For a
// sum over both axes of x[1000, 64], whose first axis is the dense one:
//
//   x[1000, 64]  -- fold axis 1, as dense columns -->  states[1000]  -- merge -->  result
//
// Both steps follow the tree, so the bits are the same.
#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu {

/// Null if that is no gain, or the lengths do not allow it. Transposed layouts whose lengths have
/// no such subtrees may get skewed columns as their first step.
std::unique_ptr<backend::Executable> try_split_reduce(const graph::FoldTask& task,
                                                      const backend::TuningConfig& config,
                                                      const InstructionSet& isa);

}  // namespace treefold::cpu
