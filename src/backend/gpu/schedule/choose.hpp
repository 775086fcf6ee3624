#pragma once

#include "backend/gpu/driver.hpp"
#include "backend/gpu/schedule/schedule.hpp"

namespace treefold::gpu {

/// The device, as far as schedules depend on it.
struct Target {
  DeviceInfo info;
  Capabilities capabilities;
};

/// A legal schedule that follows the config as far as the task and the device allow. Without
/// `may_split`, it has one piece.
Schedule choose_schedule(const graph::FoldTask& task, const backend::TuningConfig& config,
                         const Target& target, bool may_split = true);

/// The configs that the tuner tries.
std::span<const backend::TuningConfig> tuning_configs();

}  // namespace treefold::gpu
