// Any OpenCL 1.2 device, through the ICD loader, which is loaded at run time.
#pragma once

#include <memory>
#include <vector>

#include "backend/gpu/driver.hpp"

namespace treefold::opencl {

/// The devices of every platform, GPUs first. Empty without a loader.
std::vector<DeviceInfo> list_devices();

enum class Planes : std::uint8_t {
  Native,
  Emulated,  ///< For tests: planes of 32 lanes, whatever the device has.
};

/// Throws `Unavailable`, with the cause, if the device is missing or refused.
std::unique_ptr<gpu::Driver> open_driver(int index, Planes planes = Planes::Native);

}  // namespace treefold::opencl
