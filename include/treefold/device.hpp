#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "treefold/error.hpp"

namespace treefold {

enum class DeviceKind : std::uint8_t { Cpu, Cuda, OpenCl };

/// Names a device; the default is the CPU. Naming one neither opens it nor checks that it exists.
struct Device {
  DeviceKind kind = DeviceKind::Cpu;
  int index = 0;

  friend bool operator==(const Device&, const Device&) = default;
};

/// "cpu", "cuda:0" or "opencl:1".
std::string to_string(Device device);

/// Reads "cpu", "cuda[:N]" or "opencl[:N]".
Device parse_device(std::string_view name);

/// A `cudaStream_t` of the device's primary context; null is the legacy default stream. The CPU
/// runs every call to its end and an OpenCL device has one in-order queue, so both ignore it.
struct Stream {
  void* handle = nullptr;

  friend bool operator==(const Stream&, const Stream&) = default;
};

struct DeviceInfo {
  Device device;
  std::string name;          ///< "NVIDIA H100 80GB HBM3".
  std::string architecture;  ///< "sm_90"; on the CPU, the instruction set in use.
  std::string driver;        ///< The versions of the driver and the kernel compiler.
  int compute_units = 0;     ///< Multiprocessors; on the CPU, the cores that the process may use.
  int min_plane_width = 0;   ///< Lanes in a plane, or 0 on a device without planes.
  int max_plane_width = 0;
  std::int64_t memory_bytes = 0;
  std::int64_t cache_bytes = 0;  ///< The last-level cache.
  bool has_float64 = true;
  std::string refusal;  ///< Why Treefold will not run on this device; empty if it will.
};

/// Every device found, the CPU first. A missing driver means no devices of that kind.
std::vector<DeviceInfo> devices();

/// Throws `Unavailable`, with the cause, if there is no such device.
DeviceInfo device_info(Device device);

/// Waits for the work given to `stream`.
void synchronize(Device device, Stream stream = {});

/// Limits the threads of later CPU calls. 0 restores the default: `TREEFOLD_NUM_THREADS`, or else
/// the number of cores that the process may use.
void set_num_threads(int count);
int num_threads();

}  // namespace treefold
