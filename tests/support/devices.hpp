#pragma once

#include <string>
#include <vector>

#include "treefold/strategy.hpp"

namespace treefold::test {

/// The devices that `TREEFOLD_TEST_DEVICES` names, as in "cpu,cuda:1"; a missing one is an error.
/// The default is the first usable device of each kind, with a note for each kind that has none.
const std::vector<Device>& test_devices();

/// The same, and a twin of the first OpenCL device among them if it has no planes of its own. The
/// twin emulates planes of 32 lanes.
const std::vector<Device>& test_devices_with_emulated_planes();
inline constexpr Device emulated_planes{DeviceKind::OpenCl, 63};  ///< The twin's name.

/// `to_string`, but "opencl-planes" for the twin.
std::string name_of(Device device);

/// The strategies that can be forced on a device.
std::vector<ReduceStrategy> strategies_of(Device device);

}  // namespace treefold::test
