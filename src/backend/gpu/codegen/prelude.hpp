#pragma once

#include <string>

#include "backend/gpu/driver.hpp"

namespace treefold::gpu {

/// What every kernel starts with: the dialect layer, the portable numerics, kernels/bits.cl, and
/// what those need for each element type.
std::string prelude(const DeviceInfo& device, const Capabilities& capabilities);

/// Compiles each source after the prelude, all at once, so that a cold call waits only for the
/// slowest.
std::vector<std::shared_ptr<const Kernel>> compile_all(Driver& driver, const std::string& prelude,
                                                       std::span<const std::string> sources,
                                                       const std::string& entry);

/// The text that `explain` shows: the prelude once, and then each source under a heading.
std::string listing(std::string prelude, std::span<const std::string> sources);

}  // namespace treefold::gpu
