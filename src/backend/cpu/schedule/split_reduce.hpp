// Changes which reduced axes count as kept, so that tiles can follow memory.
#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu {

/// If the last reduced axes make up whole subtrees, those can be folded as if they were rows, and
/// their states then merged. The other reduced axes are then free to be read in any order.
///
/// Null if that is no gain, or the lengths do not allow it.
std::unique_ptr<backend::Executable> try_split_reduce(const graph::FoldTask& task,
                                                      const backend::TuningConfig& config,
                                                      const InstructionSet& isa);

}  // namespace treefold::cpu
