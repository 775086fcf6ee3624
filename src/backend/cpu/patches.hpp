// Runs a task whose results are transposed against its input.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "backend/cpu/tiling.hpp"

namespace treefold::cpu {

/// A *patch* is a box of rows that has long runs of memory in both the main input and the results.
/// One thread writes its results to buffers, in the input's order, and then moves them into place.
struct Patches {
  plan::Task patch;  ///< Its outputs are the buffers.
  Tiling tiling;     ///< Of the patch.
  std::int64_t count = 1;
  int threads = 1;
  backend::Schedule schedule;
};

/// Nothing if the results are small, or in much the same order as the input.
std::optional<Patches> cut_into_patches(const plan::Task& task, const backend::Tactic& tactic,
                                        const InstructionSet& isa);

std::unique_ptr<backend::Executable> make_executable(const plan::Task& task, const Patches& patches,
                                                     const InstructionSet& isa);

}  // namespace treefold::cpu
