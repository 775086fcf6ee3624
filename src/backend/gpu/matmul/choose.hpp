#pragma once

#include <optional>

#include "backend/backend.hpp"
#include "backend/gpu/matmul/policy.hpp"
#include "backend/gpu/matmul/tiling.hpp"
#include "graph/matmul_task.hpp"

namespace treefold::gpu::matmul {

/// The tile and the splits with the least estimated time. A config may name the `tile`, and with
/// `oversubscribe` the items for each compute unit. Nothing if the policy has no such tile, or if
/// it is too far behind to be worth timing.
std::optional<Tiling> choose_tiling(const graph::MatmulTask& task, const Policy& policy,
                                    const backend::TuningConfig& config, int compute_units);

}  // namespace treefold::gpu::matmul
