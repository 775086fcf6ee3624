#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/cpu/schedule/tiling.hpp"

namespace treefold::cpu {

std::unique_ptr<backend::Executable> make_executable(const graph::FoldTask& task,
                                                     const backend::TuningConfig& config,
                                                     const InstructionSet& isa);

}  // namespace treefold::cpu
