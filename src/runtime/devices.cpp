#include "runtime/devices.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "backend/cpu/cpu.hpp"
#include "backend/cuda/cuda.hpp"
#include "backend/opencl/opencl.hpp"
#include "core/fail.hpp"
#include "runtime/plan_cache.hpp"

namespace treefold {
namespace {

struct OpenDevices {
  std::mutex mutex;
  std::map<std::pair<DeviceKind, int>, std::unique_ptr<backend::Backend>> backends;
  std::vector<Device> installed;  ///< By `install_backend`. A fork does not spoil these.
};

OpenDevices& open_devices() {
  // Never destroyed: tensors and plans may outlive it, and a vendor's driver may shut down first.
  static auto* const devices = new OpenDevices;
  return *devices;
}

/// A driver's threads and contexts do not survive `fork`: a child that used them would hang.
enum class DriverState : std::uint8_t { Unused, Started, Inherited };

std::array<std::atomic<DriverState>, 3> driver_states{};

std::atomic<DriverState>& state_of(DeviceKind kind) {
  return driver_states.at(static_cast<int>(kind));
}

void abandon_drivers() {
  for (std::atomic<DriverState>& state : driver_states) {
    if (state == DriverState::Started) state = DriverState::Inherited;
  }
  runtime::forget_plans();
}

void note_started(DeviceKind kind) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, abandon_drivers);
  state_of(kind) = DriverState::Started;
}

std::unique_ptr<gpu::Driver> open_driver(Device device) {
  if (device.kind == DeviceKind::Cuda) return cuda::open_driver(device.index);
  if (device.kind == DeviceKind::OpenCl) return opencl::open_driver(device.index);
  fail(ErrorKind::Unavailable, "there is no CPU of index {}; use \"cpu\"", device.index);
}

}  // namespace

backend::Backend& runtime::backend_for(Device device) {
  if (device == Device{}) return cpu::backend();
  auto& [mutex, backends, installed] = open_devices();
  const std::scoped_lock lock(mutex);
  if (state_of(device.kind) == DriverState::Inherited &&
      std::ranges::count(installed, device) == 0) {
    fail(ErrorKind::Unavailable,
         "{} is not available: this process was forked from one that had started its driver; "
         "spawn the process instead, or fork before listing or using devices",
         to_string(device));
  }
  auto& backend = backends[{device.kind, device.index}];
  if (!backend) {
    backend = gpu::make_backend(open_driver(device));
    note_started(device.kind);
  }
  return *backend;
}

void runtime::install_backend(Device device, std::unique_ptr<backend::Backend> backend) {
  auto& [mutex, backends, installed] = open_devices();
  const std::scoped_lock lock(mutex);
  auto& slot = backends[{device.kind, device.index}];
  ensure(!slot && device != Device{}, "a back end is installed before its device's first use");
  slot = std::move(backend);
  installed.push_back(device);
}

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> all{cpu::backend().info()};
  for (const DeviceKind kind : {DeviceKind::Cuda, DeviceKind::OpenCl}) {
    if (state_of(kind) == DriverState::Inherited) continue;
    const auto found = kind == DeviceKind::Cuda ? cuda::list_devices() : opencl::list_devices();
    if (!found.empty()) note_started(kind);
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
