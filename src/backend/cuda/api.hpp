// The part of the CUDA driver's binary interface that Treefold calls, declared here so that the
// library builds without the toolkit. A test compares it with cuda.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/library.hpp"

namespace treefold::cuda {

using Status = int;
using Handle = void*;  ///< A context, stream, event, module, function or memory pool.
using Address = std::uint64_t;

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

/// A handle, with the driver's function that destroys it.
using OwnedHandle = std::unique_ptr<void, Status (*)(Handle)>;

inline constexpr Status success = 0;
inline constexpr Status out_of_memory = 2;
inline constexpr Status implicit_capture = 906;  ///< The legacy stream would join a capture.

enum class DeviceAttribute : int {
  WarpSize = 10,
  Multiprocessors = 16,
  L2CacheBytes = 38,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
  HasMemoryPools = 115,
  HasClusters = 120,
};

inline constexpr int allow_large_clusters = 14;  ///< A function attribute.
inline constexpr int max_dynamic_shared = 8;     ///< Another.
inline constexpr int release_threshold = 4;      ///< A memory pool attribute.
inline constexpr int relaxed_capture = 2;        ///< A capture mode.
inline constexpr unsigned non_blocking = 1;      ///< A stream flag.
inline constexpr unsigned without_timing = 2;    ///< An event flag.

/// Handles up to this one name the default streams of whichever context is current.
inline constexpr std::uintptr_t last_default_stream = 2;

enum class MapType : int { Bits16 = 1, Bits32 = 2 };
enum class MapSwizzle : int { Bytes32 = 1, Bytes64 = 2, Bytes128 = 3 };
enum class MapPromotion : int { Bytes256 = 3 };  ///< How much a miss brings into the L2 cache.

struct LaunchAttribute {
  enum Id : int { ClusterSize = 4, OverlapsPrevious = 6 };

  Id id;
  alignas(8) std::array<unsigned, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Handle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct PoolProperties {
  int allocation_type = 1;  ///< Pinned.
  int handle_types = 0;
  int location_type = 1;  ///< A device.
  int device = 0;
  std::array<std::uint64_t, 9> reserved{};
};

struct Api {
  Library library{{"libcuda.so.1"}, "install NVIDIA's driver to use CUDA"};

  Status (*init)(unsigned flags) = library["cuInit"];
  Status (*driver_version)(int*) = library["cuDriverGetVersion"];
  Status (*error_string)(Status, const char**) = library["cuGetErrorString"];

  Status (*device_count)(int*) = library["cuDeviceGetCount"];
  Status (*device)(int*, int index) = library["cuDeviceGet"];
  Status (*device_name)(char*, int size, int device) = library["cuDeviceGetName"];
  Status (*device_memory)(std::size_t*, int device) = library["cuDeviceTotalMem_v2"];
  Status (*device_attribute)(int*, DeviceAttribute, int device) = library["cuDeviceGetAttribute"];

  Status (*retain_primary_context)(Handle*, int device) = library["cuDevicePrimaryCtxRetain"];
  Status (*current_context)(Handle*) = library["cuCtxGetCurrent"];
  Status (*current_device)(int*) = library["cuCtxGetDevice"];
  Status (*push_context)(Handle) = library["cuCtxPushCurrent_v2"];
  Status (*pop_context)(Handle*) = library["cuCtxPopCurrent_v2"];

  Status (*load_module)(Handle*, const void* image) = library["cuModuleLoadData"];
  Status (*module_function)(Handle*, Handle module, const char*) = library["cuModuleGetFunction"];
  Status (*set_function_attribute)(Handle, int attribute, int) = library["cuFuncSetAttribute"];
  Status (*launch)(const LaunchConfig*, Handle function, void** arguments,
                   void** extra) = library["cuLaunchKernelEx"];

  Status (*create_pool)(Handle*, const PoolProperties*) = library["cuMemPoolCreate"];
  Status (*destroy_pool)(Handle) = library["cuMemPoolDestroy"];
  Status (*set_pool_attribute)(Handle, int attribute, void*) = library["cuMemPoolSetAttribute"];
  Status (*allocate_async)(Address*, std::size_t, Handle pool,
                           Handle stream) = library["cuMemAllocFromPoolAsync"];
  Status (*free_async)(Address, Handle stream) = library["cuMemFreeAsync"];
  Status (*allocate)(Address*, std::size_t) = library["cuMemAlloc_v2"];
  Status (*free)(Address) = library["cuMemFree_v2"];
  Status (*copy_async)(Address to, Address from, std::size_t,
                       Handle stream) = library["cuMemcpyAsync"];

  Status (*create_stream)(Handle*, unsigned flags) = library["cuStreamCreate"];
  Status (*destroy_stream)(Handle) = library["cuStreamDestroy_v2"];
  Status (*stream_context)(Handle stream, Handle*) = library["cuStreamGetCtx"];
  /// Null before CUDA 12.4, which has no green contexts.
  Status (*stream_green_context)(Handle stream,
                                 Handle*) = Library::Symbol{library.find("cuStreamGetGreenCtx")};
  Status (*wait_for_event)(Handle stream, Handle, unsigned flags) = library["cuStreamWaitEvent"];
  Status (*synchronize_stream)(Handle) = library["cuStreamSynchronize"];
  Status (*capture_status)(Handle stream, int*) = library["cuStreamIsCapturing"];
  Status (*exchange_capture_mode)(int*) = library["cuThreadExchangeStreamCaptureMode"];

  Status (*create_event)(Handle*, unsigned flags) = library["cuEventCreate"];
  Status (*destroy_event)(Handle) = library["cuEventDestroy_v2"];
  Status (*record_event)(Handle, Handle stream) = library["cuEventRecord"];
  Status (*synchronize_event)(Handle) = library["cuEventSynchronize"];
  Status (*elapsed_milliseconds)(float*, Handle start, Handle end) = library["cuEventElapsedTime"];
};

/// `cuTensorMapEncodeTiled`. It is not in `Api`, so that a driver without it can still be refused
/// by its version.
using EncodeTensorMap = Status (*)(void* map, MapType, unsigned rank, void* data,
                                   const std::uint64_t* lengths, const std::uint64_t* strides,
                                   const unsigned* box, const unsigned* element_steps,
                                   int interleave, MapSwizzle, MapPromotion, int fill);

/// Loads and initialises the driver on first use. Throws `Unavailable`, with the cause.
const Api& api();

[[noreturn]] void throw_status(Status status, const char* action);

/// `action` completes "CUDA could not ...".
inline void check(Status status, const char* action) {
  if (status != success) throw_status(status, action);
}

/// An event of the current context.
OwnedHandle create_event(unsigned flags);

}  // namespace treefold::cuda
