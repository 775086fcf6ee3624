// What the shared GPU back end needs of CUDA or OpenCL.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "backend/backend.hpp"

namespace treefold::gpu {

enum class Dialect : std::uint8_t { Cuda, OpenCl };

struct Capabilities {
  Dialect dialect = Dialect::Cuda;
  int max_block_threads = 256;
  int max_shared_bytes = 32 << 10;  ///< Statically declared, per block.
  int max_parameter_bytes = 1024;   ///< All of a kernel's arguments together.
  int max_cluster_blocks = 1;       ///< Above 1 where blocks can read each other's shared memory.
  bool overlaps_launches = false;   ///< Whether `Launch::overlaps_previous` may be set.
  /// Planes are shuffles through shared memory, which lets tests run the plane kernels on a device
  /// that has none. Every thread of a block must then reach every shuffle.
  bool emulates_planes = false;
  bool has_wgmma = false;  ///< Hopper's tensor core instructions, and tensor maps to feed them.
};

struct Launch {
  std::int64_t blocks = 1;  ///< Below 2^31.
  int threads = 1;
  int cluster = 1;  ///< Blocks in a cluster; it divides `blocks`.
  /// The kernel may start before the previous one on the stream has ended, and waits for it itself.
  bool overlaps_previous = false;
  int shared_bytes = 0;  ///< Dynamic shared memory, on CUDA. The same in every launch of a kernel.
};

/// A tensor of three axes that the copy engine moves in boxes. The first axis is dense.
struct BoxedTensor {
  int element_bytes = 2;  ///< 2 or 4.
  std::array<std::uint64_t, 3> lengths{};
  std::array<std::uint64_t, 2> strides{};  ///< Of the other two axes: multiples of 16 bytes.
  /// A line of the box has 32, 64 or 128 bytes, and is swizzled over that span in shared memory.
  std::array<std::uint32_t, 3> box{};
};

/// The copy engine's own description of a `BoxedTensor`, which a kernel takes by value.
struct alignas(64) TensorMap {
  std::array<std::uint64_t, 16> opaque;
};

/// A kernel takes its pointers, then one struct of parameters by value. On OpenCL each pointer is
/// two arguments: the buffer, and a 64-bit byte offset into it. A pointer may be null.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Neither allocates on the device nor synchronises. Safe from many threads at once.
  virtual void launch(const Launch& launch, std::span<void* const> pointers,
                      std::span<const std::byte> parameters, Stream stream) const = 0;
};

class Driver : public backend::Memory {
 public:
  virtual const DeviceInfo& info() const = 0;
  virtual const Capabilities& capabilities() const = 0;

  /// False if `stream` has only part of the device, which may have no room for a cluster.
  virtual bool runs_clusters(Stream /*stream*/) const { return true; }

  /// Compiles with exact arithmetic: no contraction, subnormals kept, and divide and square root
  /// correctly rounded. Results are cached in memory and on disk. Safe during graph capture.
  virtual std::shared_ptr<const Kernel> compile(const std::string& source,
                                                const std::string& entry) = 0;

  /// Only with `has_wgmma`. `data` is aligned to 16 bytes.
  virtual TensorMap map_tensor(const BoxedTensor& /*tensor*/, void* /*data*/) const {
    throw std::logic_error("this device has no tensor maps");
  }

  /// Calls `work` with a stream that it may synchronise, even while another is being captured.
  virtual void run_aside(const std::function<void(Stream)>& work) { work({}); }
};

/// The back end that runs on a driver.
std::unique_ptr<backend::Backend> make_backend(std::unique_ptr<Driver> driver);

}  // namespace treefold::gpu
