#include "backend/cpu/platform/memory.hpp"

#include <sys/mman.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

#include "backend/cpu/kernels/prefetcher.hpp"
#include "backend/cpu/platform/host.hpp"
#include "core/fail.hpp"

namespace treefold::cpu {
namespace {

constexpr std::size_t small_block = 896;
constexpr std::size_t huge_page = std::size_t{2} << 20;

struct Free {
  void operator()(void* address) const { std::free(address); }
};

struct Allocation {
  std::unique_ptr<void, Free> data;
  std::size_t bytes = 0;
};

/// Null if there is too little memory.
Allocation try_allocate(std::size_t bytes, std::size_t alignment) {
  const std::size_t padded = (std::max<std::size_t>(bytes, 1) + alignment - 1) & ~(alignment - 1);
  void* data = nullptr;
  if (padded < bytes || posix_memalign(&data, alignment, padded) != 0) return {};
  if (alignment == huge_page) madvise(data, padded, MADV_HUGEPAGE);
  return {std::unique_ptr<void, Free>(data), padded};
}

Allocation checked(Allocation allocation, std::size_t bytes) {
  if (allocation.data) return allocation;
  fail(ErrorKind::OutOfMemory, "cannot allocate {} bytes of host memory", bytes);
}

/// `posix_memalign` bypasses the allocator's fast lists, and takes a tenth of a small call's time.
std::shared_ptr<void> allocate_small(std::size_t bytes) {
  std::size_t room = round_up(static_cast<std::int64_t>(bytes), cache_line) + cache_line;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): one allocation holds the bytes and their count.
  auto block = std::make_shared_for_overwrite<std::byte[]>(room);
  void* start = block.get();
  std::align(cache_line, bytes, start, room);
  return {std::move(block), start};
}

/// Faulting in a large result takes longer than computing it, so large blocks use huge pages and
/// the last few are reused. Nobody waits for the lock, which a fork may have left taken.
class LargeBlocks {
 public:
  Allocation take(std::size_t bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return try_allocate(bytes, huge_page);
    for (Allocation& spare : spares_) {
      if (spare.bytes >= bytes && spare.bytes / 2 < bytes) return std::exchange(spare, {});
    }
    if (Allocation fresh = try_allocate(bytes, huge_page); fresh.data) return fresh;
    spares_ = {};
    return try_allocate(bytes, huge_page);
  }

  void give(Allocation block) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || block.bytes > limit_) return;
    std::size_t total = 0;
    for (Allocation& spare : spares_) {
      if (block.data) std::swap(spare, block);
      if (total + spare.bytes > limit_) spare = {};
      total += spare.bytes;
    }
  }

 private:
  std::size_t limit_ = std::min<std::size_t>(std::size_t{512} << 20, memory_bytes() / 16);
  std::mutex mutex_;
  std::array<Allocation, 4> spares_;  ///< The latest first.
};

class HostMemory final : public backend::Memory {
 public:
  std::shared_ptr<void> allocate(std::size_t bytes, Stream /*stream*/) override {
    if (bytes <= small_block) return allocate_small(bytes);
    if (bytes < huge_page) return checked(try_allocate(bytes, cache_line), bytes).data;
    Allocation block = checked(large_.take(bytes), bytes);
    return {block.data.release(), [this, size = block.bytes](void* data) {
              large_.give({std::unique_ptr<void, Free>(data), size});
            }};
  }

  void copy(void* to, const void* from, std::size_t bytes, backend::Direction /*direction*/,
            Stream /*stream*/) override {
    if (bytes > 0) std::memmove(to, from, bytes);
  }

  void synchronize(Stream /*stream*/) override {}
  bool is_capturing(Stream /*stream*/) override { return false; }

  double time(const std::function<void()>& work, Stream /*stream*/) override {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  LargeBlocks large_;
};

}  // namespace

backend::Memory& host_memory() {
  static auto* const memory = new HostMemory;  // Never destroyed: tensors may be freed at exit.
  return *memory;
}

std::byte* thread_scratch(std::size_t bytes) {
  thread_local Allocation scratch;
  if (bytes > scratch.bytes) {
    scratch = checked(try_allocate(bytes, cache_line), bytes);
    std::memset(scratch.data.get(), 0, bytes);
  }
  return static_cast<std::byte*>(scratch.data.get());
}

}  // namespace treefold::cpu
