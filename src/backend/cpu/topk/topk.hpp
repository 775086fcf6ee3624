#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/cpu/kernels/kernels.hpp"
#include "graph/topk_task.hpp"

namespace treefold::cpu {

std::unique_ptr<backend::Executable> executable_for(const graph::TopKTask& task,
                                                    const backend::TuningConfig& config,
                                                    const InstructionSet& isa);

}  // namespace treefold::cpu
