// Device memory that is taken and freed in the order of a stream.
//
// Freeing is the hard part, because the last owner can let go at any moment:
//
// - The stream that the memory was taken on may have been destroyed. Memory that is kept between
//   calls is therefore *detached*: it is freed on a stream of the pool's own, which has been made
//   to wait for all the work that used the memory.
// - The stream may be recording a graph, and a graph can free only what it allocated. Other memory
//   is then set aside, until the stream next allocates outside a capture.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "backend/backend.hpp"
#include "backend/cuda/api.hpp"
#include "backend/cuda/context.hpp"

namespace treefold::cuda {

/// Implements the methods of `backend::Memory` that have these names. Allocations keep it alive.
class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  MemoryPool(Context context, const DeviceInfo& info)
      : context_(context), device_(info.device), device_bytes_(info.memory_bytes) {}

  std::shared_ptr<void> allocate(std::size_t bytes, Stream stream);
  backend::Fence detach(std::span<const std::shared_ptr<void>> allocations, Stream stream);

 private:
  /// The deleter of an allocation.
  struct Release {
    std::shared_ptr<MemoryPool> pool;
    Stream stream;  ///< Where it is to be freed.
    bool belongs_to_graph;

    void operator()(void* pointer) const noexcept;
  };

  struct Postponed {
    Address address;
    Handle stream;
  };

  /// Creates the handles below, on first use.
  void start();
  void free(Address address, const Release& how);
  void free_postponed(Handle stream);

  Context context_;
  Device device_;
  std::int64_t device_bytes_;

  std::once_flag started_;
  OwnedHandle pool_{nullptr, api().destroy_pool};  ///< Null on a device without pools.
  OwnedHandle own_stream_{nullptr, api().destroy_stream};

  std::mutex postponed_mutex_;
  std::vector<Postponed> postponed_;
};

}  // namespace treefold::cuda
