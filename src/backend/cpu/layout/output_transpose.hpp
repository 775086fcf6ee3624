// Runs a task whose results are transposed against its input.
#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu {

/// Whether rows, taken in order, would write short runs of a large result.
bool has_scattered_results(const graph::FoldTask& task, const InstructionSet& isa);

/// A *macro-tile* is a box of rows that has long runs of memory in both the main input and the
/// results. A thread writes a macro-tile's results to buffers, in the input's order, and then moves
/// them into place. Where long columns have a result at each position, a tile holds all its rows
/// instead.
///
/// Null unless the results are scattered.
std::unique_ptr<backend::Executable> try_macro_tiles(const graph::FoldTask& task,
                                                     const backend::TuningConfig& config,
                                                     const InstructionSet& isa);

/// The results are written in the input's order, and then copied into place. Unlike macro-tiles,
/// this leaves threads free to share the input in any way. Null for any other task.
std::unique_ptr<backend::Executable> try_buffered_output(const graph::FoldTask& task,
                                                         const backend::TuningConfig& config,
                                                         const InstructionSet& isa);

}  // namespace treefold::cpu
