// Attention on a GPU. docs/internals/gpu-attention.md is the overview.
#pragma once

#include <memory>
#include <optional>

#include "backend/gpu/driver.hpp"
#include "graph/attention_task.hpp"

namespace treefold::gpu {

/// The first 16-bit task on a device with tensor cores checks them, in either of these.
std::optional<backend::Schedule> schedule_task(Driver& driver, const graph::AttentionTask& task,
                                               const backend::TuningConfig& config);
std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::AttentionTask& task,
                                                  const backend::TuningConfig& config);

}  // namespace treefold::gpu
