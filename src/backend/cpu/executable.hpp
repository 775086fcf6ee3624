#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/cpu/tiling.hpp"

namespace treefold::cpu {

std::unique_ptr<backend::Executable> make_executable(const plan::Task& task,
                                                     const backend::Tactic& tactic,
                                                     const InstructionSet& isa);

std::unique_ptr<backend::Executable> make_executable(const plan::TopKTask& task,
                                                     const backend::Tactic& tactic,
                                                     const InstructionSet& isa);

}  // namespace treefold::cpu
