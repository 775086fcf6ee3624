// The two ways of finding the top k. topk.cpp chooses between them.
#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/cpu/kernels/kernels.hpp"
#include "graph/topk_task.hpp"

namespace treefold::cpu {

/// For any task. A vector holds neighbours in one row.
std::unique_ptr<backend::Executable> top_k_by_filter(const graph::TopKTask& task,
                                                     const backend::TuningConfig& config,
                                                     const InstructionSet& isa);
/// Roughly the cycles that it takes for all rows.
double cycles_by_filter(const graph::TopKTask& task);

/// For many rows and a small k. Each lane has a row.
std::unique_ptr<backend::Executable> top_k_by_lanes(const graph::TopKTask& task,
                                                    const backend::TuningConfig& config,
                                                    const InstructionSet& isa);
/// The same, or infinity if it cannot run the task.
double cycles_by_lanes(const graph::TopKTask& task, const InstructionSet& isa);

}  // namespace treefold::cpu
