#pragma once

#include <string>
#include <string_view>

#include "backend/gpu/driver.hpp"
#include "treefold/dtype.hpp"

namespace treefold::gpu {

/// What every kernel starts with: the dialect layer, the portable numerics and kernels/bits.cl.
std::string prelude(const DeviceInfo& device, const Capabilities& capabilities);

/// The name of a type in kernel source: "f32", "bf16", "pred".
std::string_view kernel_type(DType type);

}  // namespace treefold::gpu
