#pragma once

#include <memory>
#include <optional>

#include "backend/gpu/driver.hpp"
#include "graph/two_way_task.hpp"

namespace treefold::gpu {

/// Nothing unless the device is a Hopper GPU, and the rows are many and suit its blocks.
std::optional<backend::Schedule> schedule_task(const Driver& driver, const graph::TwoWayTask& task,
                                               const backend::TuningConfig& config);

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::TwoWayTask& task,
                                                  const backend::TuningConfig& config);

}  // namespace treefold::gpu
