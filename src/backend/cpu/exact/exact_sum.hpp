#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/cpu/kernels/kernels.hpp"
#include "graph/exact_sum_task.hpp"

namespace treefold::cpu {

std::unique_ptr<backend::Executable> executable_for(const graph::ExactSumTask& task,
                                                    const backend::TuningConfig& config,
                                                    const InstructionSet& isa);

}  // namespace treefold::cpu
