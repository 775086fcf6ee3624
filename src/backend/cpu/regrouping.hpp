// Turns a transposed reduction into one over columns, where its lengths allow.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "backend/backend.hpp"
#include "backend/cpu/kernels/kernels.hpp"

namespace treefold::cpu {

/// If the last reduced axes make up whole subtrees, those can be folded as if they were rows. The
/// densest axis is then a kept one, so nothing need be transposed.
struct Regrouping {
  plan::Task subtrees;  ///< From the inputs to one array in the workspace for each state field.
  plan::Task rest;      ///< From the inputs and those arrays to the outputs.
  std::vector<std::int64_t> array_offsets;
  std::int64_t array_bytes = 0;  ///< Of all the arrays.
};

std::optional<Regrouping> regroup(const plan::Task& task, const backend::Tactic& tactic);

/// The whole schedule, from that of the subtrees.
backend::Schedule regrouped_schedule(backend::Schedule subtrees);

std::unique_ptr<backend::Executable> make_executable(const Regrouping& regrouping,
                                                     const backend::Tactic& tactic,
                                                     const InstructionSet& isa);

}  // namespace treefold::cpu
