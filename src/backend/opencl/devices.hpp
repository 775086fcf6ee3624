#pragma once

#include <string>
#include <vector>

#include "backend/gpu/driver.hpp"
#include "backend/opencl/api.hpp"

namespace treefold::opencl {

/// Every device, in the order of their indices. Throws `Unavailable` without a loader.
std::vector<cl_device_id> device_ids();

DeviceInfo describe(cl_device_id device, int index);
gpu::Capabilities capabilities_of(cl_device_id device);

/// What keeps a device with these `CL_DEVICE_SINGLE_FP_CONFIG` flags from giving the right bits;
/// empty if nothing does.
std::string arithmetic_refusal(cl_device_fp_config flags);

template <typename T>
T property(cl_device_id device, cl_device_info name) {
  return query<T>(api().clGetDeviceInfo, device, name);
}

}  // namespace treefold::opencl
