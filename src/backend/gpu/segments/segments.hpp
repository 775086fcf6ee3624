#pragma once

#include <memory>

#include "backend/gpu/driver.hpp"
#include "graph/segment_task.hpp"

namespace treefold::gpu {

/// Segments have one schedule for each task, so a config's strategy is only noted.
std::optional<backend::Schedule> schedule_task(const Driver& driver, const graph::SegmentTask& task,
                                               const backend::TuningConfig& config);

/// Only CUDA takes a task with a table.
std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::SegmentTask& task,
                                                  const backend::TuningConfig& config);

}  // namespace treefold::gpu
