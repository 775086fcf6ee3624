#include "support/devices.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "core/environment.hpp"
#include "runtime/devices.hpp"

namespace treefold::test {
namespace {

std::vector<Device> named_devices(const std::string& list) {
  std::vector<Device> named;
  std::istringstream names(list);
  for (std::string name; std::getline(names, name, ',');) {
    named.push_back(parse_device(name));
    runtime::backend_for(named.back());
  }
  return named;
}

std::vector<Device> default_devices() {
  const std::vector<DeviceInfo> found = devices();
  std::vector<Device> chosen;
  for (const DeviceKind kind : {DeviceKind::Cpu, DeviceKind::Cuda, DeviceKind::OpenCl}) {
    const auto first = std::ranges::find_if(found, [&](const DeviceInfo& info) {
      return info.device.kind == kind && info.refusal.empty();
    });
    if (first != found.end()) {
      chosen.push_back(first->device);
    } else {
      fmt::print("[  SKIPPED ] there is no {} to test\n", to_string(Device{kind, 0}));
    }
  }
  return chosen;
}

}  // namespace

const std::vector<Device>& test_devices() {
  static const std::string names = environment_variable("TREEFOLD_TEST_DEVICES");
  static const auto list = names.empty() ? default_devices() : named_devices(names);
  return list;
}

std::string name_of(Device device) {
  return device == emulated_planes ? "opencl-planes" : to_string(device);
}

std::vector<ReduceStrategy> strategies_of(Device device) {
  if (!ReduceStrategy::for_device(device, false).use_planes) return {{false, false}, {false, true}};
  return {{false, false}, {true, false}, {false, true}, {true, true}};
}

}  // namespace treefold::test
