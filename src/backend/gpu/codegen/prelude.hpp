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

/// Compiles each source after the prelude, all at once, so that a cold call waits only for the
/// slowest.
std::vector<std::shared_ptr<const Kernel>> compile_all(Driver& driver, const std::string& prelude,
                                                       std::span<const std::string> sources,
                                                       const std::string& entry);

}  // namespace treefold::gpu
