#include "backend/cuda/memory_pool.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold::cuda {
namespace {

/// The pool keeps up to this fraction of the device's memory for reuse.
constexpr std::int64_t kept_share_divisor = 32;

void wait_for(Handle event, const StreamScope& waiter) {
  const RelaxedCapture relaxed;
  // A graph cannot depend on work outside it, so that work must end before the graph can start.
  check(waiter.is_capturing() ? api().synchronize_event(event)
                              : api().wait_for_event(waiter.stream(), event, 0),
        "wait for earlier work");
}

}  // namespace

// The device's default pool gives its memory back at every synchronisation, and its settings belong
// to the application. This one keeps enough for workspaces, and leaves the rest to other users.
void MemoryPool::start() {
  std::call_once(started_, [&] {
    const ContextScope scope(context_);
    const RelaxedCapture relaxed;
    Handle stream = nullptr;
    check(api().create_stream(&stream, non_blocking), "create a stream");
    own_stream_.reset(stream);

    int has_pools = 0;
    check(api().device_attribute(&has_pools, DeviceAttribute::HasMemoryPools, context_.device()),
          "describe the device");
    if (has_pools == 0) return;
    const PoolProperties properties{.device = context_.device()};
    Handle pool = nullptr;
    check(api().create_pool(&pool, &properties), "create a memory pool");
    pool_.reset(pool);
    auto kept_bytes = static_cast<std::uint64_t>(device_bytes_ / kept_share_divisor);
    check(api().set_pool_attribute(pool, release_threshold, &kept_bytes), "size the memory pool");
  });
}

std::shared_ptr<void> MemoryPool::allocate(std::size_t bytes, Stream stream) {
  start();
  const StreamScope scope(context_, stream);
  const RelaxedCapture relaxed;  // Another stream may be capturing.
  const bool is_capturing = scope.is_capturing();
  if (!is_capturing) free_postponed(scope.stream());

  Address address = 0;
  Status status = out_of_memory;
  if (std::cmp_less(bytes, device_bytes_)) {
    const auto padded = static_cast<std::size_t>(
        round_up(std::max<std::int64_t>(static_cast<std::int64_t>(bytes), 1), max_alignment));
    status = pool_ ? api().allocate_async(&address, padded, pool_.get(), scope.stream())
                   : api().allocate(&address, padded);
  }
  if (status != success) {
    throw_status(status, fmt::format("allocate {} bytes on {}", bytes, to_string(device_)).c_str());
  }
  return {advance(nullptr, static_cast<std::int64_t>(address)),
          Release{shared_from_this(), {scope.stream()}, is_capturing}};
}

backend::Fence MemoryPool::detach(std::span<const std::shared_ptr<void>> allocations,
                                  Stream stream) {
  start();
  const RelaxedCapture relaxed;
  // The event is of the primary context, so that it outlives a green one.
  const std::shared_ptr<void> done = [&] {
    const ContextScope primary(context_);
    return create_event(without_timing);
  }();
  const StreamScope scope(context_, stream);
  // Captured work runs whenever its graph is launched, which no event recorded now can tell.
  if (scope.is_capturing()) return {};
  check(api().record_event(done.get(), scope.stream()), "mark a stream's work");

  const Stream own{own_stream_.get()};
  wait_for(done.get(), StreamScope(context_, own));
  for (const std::shared_ptr<void>& allocation : allocations) {
    auto* release = std::get_deleter<Release>(allocation);
    // One that is detached already may be shared with other threads, and must only be read.
    if (release != nullptr && !release->belongs_to_graph && release->stream != own) {
      release->stream = own;
    }
  }
  return [context = context_, done](Stream later) {
    wait_for(done.get(), StreamScope(context, later));
  };
}

void MemoryPool::Release::operator()(void* pointer) const noexcept {
  try {
    pool->free(address_of(pointer), *this);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // At exit the driver may already be gone, and the memory with it.
  }
}

void MemoryPool::free(Address address, const Release& how) {
  const RelaxedCapture relaxed;
  const StreamScope scope(context_, how.stream);
  if (!pool_) {
    api().free(address);
  } else if (how.belongs_to_graph || !scope.is_capturing()) {
    api().free_async(address, scope.stream());
  } else {
    const std::scoped_lock lock(postponed_mutex_);
    postponed_.push_back({address, scope.stream()});
  }
}

void MemoryPool::free_postponed(Handle stream) {
  const std::scoped_lock lock(postponed_mutex_);
  std::erase_if(postponed_, [&](const Postponed& memory) {
    return memory.stream == stream && api().free_async(memory.address, stream) == success;
  });
}

}  // namespace treefold::cuda
