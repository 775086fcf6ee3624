#pragma once

#include <memory>

#include "backend/gpu/driver.hpp"
#include "graph/exact_sum_task.hpp"

namespace treefold::gpu {

/// Of a config, only the strategy counts.
std::optional<backend::Schedule> schedule_task(const Driver& driver,
                                               const graph::ExactSumTask& task,
                                               const backend::TuningConfig& config);

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::ExactSumTask& task,
                                                  const backend::TuningConfig& config);

}  // namespace treefold::gpu
