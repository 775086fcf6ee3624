// Turns a task into launches. One is enough unless rows are split; then each round of folds takes
// one launch over the pieces and one that merges their states, and element outputs take one more.
//
// A task with rare rows (graph/rare_rows.hpp) is scheduled for its usual graph. After an alarm, a
// kernel that has whole rows redoes them itself. Split rows take further launches for that, or,
// where those would cost more than its arithmetic, just run the full graph.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "backend/gpu/schedule/choose.hpp"
#include "backend/gpu/schedule/launch_spec.hpp"

namespace treefold::gpu {

struct Launches {
  std::vector<LaunchSpec> specs;
  std::size_t workspace_bytes = 0;
};

Launches plan_launches(const graph::FoldTask& task, const backend::TuningConfig& config,
                       const Target& target);

/// For a schedule that keeps rows whole. Nothing if one launch cannot redo the task's rare rows.
std::optional<Launches> plan_one_launch(const graph::FoldTask& task, const Schedule& schedule,
                                        const Target& target);

}  // namespace treefold::gpu
