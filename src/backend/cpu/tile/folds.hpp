// Chooses the kernel for a fold. A kernel may take over the maps that feed the fold: a sum of
// squares of bfloat16, say, reads the input itself, and widens and squares it in registers.
#pragma once

#include <string_view>
#include <vector>

#include "backend/cpu/kernels/kernels.hpp"
#include "graph/fold_task.hpp"

namespace treefold::cpu {

struct FoldChoice {
  std::string_view name;
  FoldKernel kernel;
  std::vector<graph::Value> sources;  ///< What the kernel reads.
  /// Of its states. An extremum keeps its source's type, and moments of every position have no
  /// count.
  std::vector<DType> fields;
  Ranking ranking{};
  Test test{};
  /// Whether it usually reads next to nothing, as a search for a number or a nonzero does beside a
  /// fold of the same elements.
  bool is_slight = false;
};

/// Its sources do not depend on `along`.
FoldChoice choose_fold(const graph::FoldTask& task, graph::Value fold, const InstructionSet& isa,
                       bool along);

/// Whether a fold is of the moments of elements, none of which is skipped.
bool counts_every_position(const graph::Graph& graph, graph::Value fold);

/// The minimum that shares a kernel and its states with a maximum, or the reverse; else `no_value`.
graph::Value opposite_extremum(const graph::Graph& graph, graph::Value fold, bool along);

/// Roughly the cycles that an op takes on a packet.
int cost_of(graph::Op op, DType type);

}  // namespace treefold::cpu
