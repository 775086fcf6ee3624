#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/cpu/kernels/kernels.hpp"
#include "graph/segment_task.hpp"

namespace treefold::cpu {

/// Its runs throw, before they write any result, if an offset or id is invalid.
std::unique_ptr<backend::Executable> executable_for(const graph::SegmentTask& task,
                                                    const backend::TuningConfig& config,
                                                    const InstructionSet& isa);

}  // namespace treefold::cpu
