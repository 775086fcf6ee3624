// Runs a task whose results are transposed against its input.
#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu {

/// Whether rows, taken in order, would write short runs of a large result.
bool has_scattered_results(const graph::FoldTask& task, const InstructionSet& isa);

/// A *patch* is a box of rows that has long runs of memory in both the main input and the results.
/// A thread writes a patch's results to buffers, in the input's order, and then moves them into
/// place. Where long columns have a result at each position, a tile holds all its rows instead.
///
/// Null unless the results are scattered.
std::unique_ptr<backend::Executable> in_patches(const graph::FoldTask& task,
                                                const backend::TuningConfig& config,
                                                const InstructionSet& isa);

}  // namespace treefold::cpu
