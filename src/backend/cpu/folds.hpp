// Chooses the kernel for a fold, which may take over the maps that feed it.
#pragma once

#include <string_view>
#include <vector>

#include "backend/cpu/kernels/kernels.hpp"
#include "plan/task.hpp"

namespace treefold::cpu {

struct FoldChoice {
  std::string_view name;
  FoldKernel kernel;
  std::vector<plan::Value> sources;  ///< What the kernel reads.
  /// Of its states. An extremum keeps its source's type, and moments of every position have no
  /// count.
  std::vector<DType> fields;
  Ranking ranking{};
};

FoldChoice choose_fold(const plan::Task& task, plan::Value fold, const InstructionSet& isa,
                       bool along);

/// Roughly the cycles that an op takes on a chunk.
int cost_of(plan::Op op, DType type);

}  // namespace treefold::cpu
