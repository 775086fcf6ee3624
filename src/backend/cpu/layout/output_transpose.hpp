// Runs a task whose results are transposed against its input. Rows are taken in the input's order,
// so each result would land in a cache line of its own. Both remedies write the results in the
// input's order first, and then transpose many at once.
#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu {

/// Whether rows, taken in order, would write short runs of a large result.
bool has_scattered_results(const graph::FoldTask& task, const InstructionSet& isa);

/// For results of any size. A *macro-tile* is a range of each kept axis, chosen to have long runs
/// of memory in both the main input and the results. A thread writes a macro-tile's results to its
/// own buffers, and then moves them into place. Where long columns have a result at each position,
/// there is no buffer, and each tile holds all the macro-tile's rows instead.
///
/// Null unless the results are scattered.
std::unique_ptr<backend::Executable> try_macro_tiles(const graph::FoldTask& task,
                                                     const backend::TuningConfig& config,
                                                     const InstructionSet& isa);

/// For results that fit the workspace, where all are written and from which they are then copied.
/// Unlike macro-tiles, this leaves threads free to share the input in any way. Null for any other
/// task.
std::unique_ptr<backend::Executable> try_buffered_output(const graph::FoldTask& task,
                                                         const backend::TuningConfig& config,
                                                         const InstructionSet& isa);

}  // namespace treefold::cpu
