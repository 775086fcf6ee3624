#pragma once

#include <string>
#include <vector>

#include "treefold/device.hpp"

namespace treefold {

struct CheckResult {
  std::string name;     ///< What was tested: "order of a row", "subnormals".
  std::string failure;  ///< What went wrong; empty if every bit was right.
};

/// Runs a dozen small reductions on a device, and compares their bits with the known answers of
/// numerics version 1. It finds a driver or compiler that breaks the promise. Throws `Unavailable`
/// if the device is missing or refused.
std::vector<CheckResult> check_device(Device device);

}  // namespace treefold
