// NVIDIA GPUs, through the driver API and NVRTC, both loaded at run time.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/gpu/driver.hpp"

namespace treefold::cuda {

/// Empty without a driver. It creates no context.
std::vector<DeviceInfo> list_devices();

/// Throws `Unavailable`, with the cause, if the device is missing or refused.
std::unique_ptr<gpu::Driver> open_driver(int index);

/// Compiles for an architecture such as "sm_90", with no GPU and no cache. Throws `Unavailable`
/// without NVRTC, and `Backend`, with the compiler's log, if the source is wrong.
std::string compile_cubin(const std::string& source, const std::string& architecture);

/// Where NVIDIA's libraries may be if the dynamic loader does not find them: its pip packages, the
/// conda environment and the toolkit.
std::vector<std::string> library_folders();

}  // namespace treefold::cuda
