#include "runtime/backends.hpp"

#include "backend/cpu/cpu.hpp"
#include "core/fail.hpp"
#include "runtime/prepared_task.hpp"

namespace treefold {

backend::Backend& runtime::backend_for(Device device) {
  if (device == Device{}) return cpu::backend();
  fail(ErrorKind::Unavailable, "there is no device {}", to_string(device));
}

std::vector<DeviceInfo> devices() { return {cpu::backend().info()}; }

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
