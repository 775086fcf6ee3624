#include "runtime/backends.hpp"

#include <map>
#include <mutex>
#include <utility>

#include "backend/cpu/cpu.hpp"
#include "backend/cuda/cuda.hpp"
#include "backend/opencl/opencl.hpp"
#include "core/fail.hpp"
#include "runtime/prepared_task.hpp"

namespace treefold {
namespace {

struct OpenDevices {
  std::mutex mutex;
  std::map<std::pair<DeviceKind, int>, std::unique_ptr<backend::Backend>> backends;
};

OpenDevices& open_devices() {
  // Never destroyed: tensors and plans may outlive it, and a vendor's driver may shut down first.
  static auto* const devices = new OpenDevices;
  return *devices;
}

std::unique_ptr<gpu::Driver> open_driver(Device device) {
  if (device.kind == DeviceKind::Cuda) return cuda::open_driver(device.index);
  if (device.kind == DeviceKind::OpenCl) return opencl::open_driver(device.index);
  fail(ErrorKind::Unavailable, "there is no CPU of index {}; use \"cpu\"", device.index);
}

}  // namespace

backend::Backend& runtime::backend_for(Device device) {
  if (device == Device{}) return cpu::backend();
  auto& [mutex, backends] = open_devices();
  const std::scoped_lock lock(mutex);
  auto& backend = backends[{device.kind, device.index}];
  if (!backend) backend = gpu::make_backend(open_driver(device));
  return *backend;
}

void runtime::install_backend(Device device, std::unique_ptr<backend::Backend> backend) {
  auto& [mutex, backends] = open_devices();
  const std::scoped_lock lock(mutex);
  auto& slot = backends[{device.kind, device.index}];
  ensure(!slot && device != Device{}, "a back end is installed before its device's first use");
  slot = std::move(backend);
}

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> all{cpu::backend().info()};
  for (const auto& found : {cuda::list_devices(), opencl::list_devices()}) {
    all.insert(all.end(), found.begin(), found.end());
  }
  return all;
}

DeviceInfo device_info(Device device) { return runtime::backend_for(device).info(); }

void synchronize(Device device, Stream stream) {
  runtime::backend_for(device).memory().synchronize(stream);
}

void set_num_threads(int count) {
  if (count < 0)
    fail(ErrorKind::InvalidArgument, "the thread count must be at least 0, not {}", count);
  cpu::set_thread_limit(count);
  runtime::forget_plans();
}

int num_threads() { return cpu::thread_limit(); }

}  // namespace treefold
