#pragma once

#include <cstdint>
#include <vector>

#include "backend/gpu/schedule/launch_spec.hpp"

namespace treefold::gpu {

/// The words of the kernel's `Parameters`, which kernels/thread.cl declares.
std::vector<std::int64_t> make_parameters(const LaunchSpec& spec);

}  // namespace treefold::gpu
