#pragma once

#include <string>
#include <string_view>

#include "backend/gpu/schedule/launch_spec.hpp"

namespace treefold::gpu {

inline constexpr std::string_view kernel_entry = "treefold_reduce";

/// The reduction kernel for one launch, to follow the prelude. Lengths and most strides are left to
/// the parameters, so tasks of nearby sizes share a source.
std::string kernel_source(const LaunchSpec& spec);

/// The text that all reduction kernels share.
std::string kernel_templates();

}  // namespace treefold::gpu
