#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "graph/index_task.hpp"

namespace treefold::cpu {

struct InstructionSet;

std::unique_ptr<backend::Executable> executable_for(const graph::IndexTask& task,
                                                    const backend::TuningConfig& config,
                                                    const InstructionSet& isa);

}  // namespace treefold::cpu
