// Runs a task whose results are transposed against its input, and fit the workspace.
#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu {

/// The results are written in the input's order, and then copied into place. Unlike patches, this
/// leaves threads free to share the input in any way. Null for any other task.
std::unique_ptr<backend::Executable> stage_results(const graph::FoldTask& task,
                                                   const backend::TuningConfig& config,
                                                   const InstructionSet& isa);

}  // namespace treefold::cpu
