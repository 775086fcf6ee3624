#pragma once

#include <memory>

#include "backend/gpu/driver.hpp"
#include "graph/topk_task.hpp"

namespace treefold::gpu {

/// Top-k has one schedule for each task, so a config's strategy is only noted.
std::optional<backend::Schedule> schedule_task(const Driver& driver, const graph::TopKTask& task,
                                               const backend::TuningConfig& config);

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::TopKTask& task,
                                                  const backend::TuningConfig& config);

}  // namespace treefold::gpu
