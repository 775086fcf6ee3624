#pragma once

#include <memory>
#include <optional>

#include "backend/gpu/driver.hpp"
#include "graph/index_task.hpp"

namespace treefold::gpu {

std::optional<backend::Schedule> schedule_task(const Driver& driver, const graph::IndexTask& task,
                                               const backend::TuningConfig& config);

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::IndexTask& task,
                                                  const backend::TuningConfig& config);

}  // namespace treefold::gpu
