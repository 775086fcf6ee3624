// The kernels' arguments, as the host sees them.
#pragma once

#include <cstdint>

namespace treefold::gpu::attention {

using i32 = std::int32_t;
using i64 = std::int64_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
#include "backend/gpu/attention/kernels/parameters.inc"

}  // namespace treefold::gpu::attention
