#pragma once

#include <memory>
#include <optional>

#include "backend/gpu/driver.hpp"
#include "backend/gpu/schedule/launches.hpp"

namespace treefold::gpu {

/// Throws if the graph needs float64 and the device lacks it.
void check_float64(const graph::Graph& graph, const DeviceInfo& device);

std::optional<backend::Schedule> schedule_task(const Driver& driver, const graph::FoldTask& task,
                                               const backend::TuningConfig& config);

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::FoldTask& task,
                                                  const backend::TuningConfig& config);

/// For launches that were planned elsewhere, and have no clusters.
std::unique_ptr<backend::Executable> compile_launches(Driver& driver, const Launches& launches);

}  // namespace treefold::gpu
