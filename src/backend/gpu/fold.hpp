#pragma once

#include <memory>
#include <optional>

#include "backend/gpu/driver.hpp"

namespace treefold::gpu {

/// Throws if the graph needs float64 and the device lacks it.
void check_float64(const graph::Graph& graph, const DeviceInfo& device);

std::optional<backend::Schedule> schedule_task(const Driver& driver, const graph::FoldTask& task,
                                               const backend::TuningConfig& config);

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::FoldTask& task,
                                                  const backend::TuningConfig& config);

}  // namespace treefold::gpu
