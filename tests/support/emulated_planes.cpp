#include <algorithm>

#include "backend/opencl/opencl.hpp"
#include "runtime/devices.hpp"
#include "support/devices.hpp"

namespace treefold::test {

const std::vector<Device>& test_devices_with_emulated_planes() {
  static const std::vector<Device> with_twin = [] {
    std::vector<Device> list = test_devices();
    const auto first = std::ranges::find(list, DeviceKind::OpenCl, &Device::kind);
    if (first == list.end() || ReduceStrategy::for_device(*first, false).use_planes) return list;
    auto driver = opencl::open_driver(first->index, opencl::Planes::Emulated);
    runtime::install_backend(emulated_planes, gpu::make_backend(std::move(driver)));
    list.push_back(emulated_planes);
    return list;
  }();
  return with_twin;
}

}  // namespace treefold::test
