#include "backend/opencl/buffers.hpp"

#include <sys/mman.h>

#include "core/fail.hpp"

namespace treefold::opencl {

std::shared_ptr<void> Buffers::add(Owned<cl_mem> buffer, std::size_t bytes) {
  // One more byte keeps the address of a buffer's end out of its neighbour.
  const std::size_t reserved = bytes + 1;
  void* base =
      mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED) {
    fail(ErrorKind::OutOfMemory, "there is no address space for an OpenCL buffer of {} bytes",
         bytes);
  }
  std::shared_ptr<void> owner(base, [self = shared_from_this(), reserved](void* address) {
    const std::scoped_lock lock(self->mutex_);
    self->entries_.erase(reinterpret_cast<std::uintptr_t>(address));
    munmap(address, reserved);
  });
  const std::scoped_lock lock(mutex_);
  entries_.emplace(reinterpret_cast<std::uintptr_t>(base), Entry{std::move(buffer), bytes});
  return owner;
}

Location Buffers::locate(const void* address) const {
  if (address == nullptr) return {};
  const auto key = reinterpret_cast<std::uintptr_t>(address);
  const std::scoped_lock lock(mutex_);
  const auto below = entries_.lower_bound(key);
  if (below == entries_.end() || key - below->first > below->second.bytes) {
    fail(ErrorKind::InvalidArgument,
         "address {} is not memory of this OpenCL device; get some from Tensor::empty or copy_to",
         address);
  }
  return {below->second.buffer.get(), static_cast<cl_long>(key - below->first)};
}

}  // namespace treefold::opencl
