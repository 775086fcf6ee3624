#include "collective/shared_channel.hpp"

#include <array>
#include <atomic>
#include <new>
#include <utility>

#include "core/fail.hpp"
#include "core/integers.hpp"

namespace treefold::collective {
namespace {

// Small enough that a rank's outboxes and what it reads of the others' stay in a core's L2 cache.
constexpr std::int64_t outbox_budget = 256 << 10;

// Processors fetch cache lines in pairs.
constexpr std::int64_t line_pair = 128;

std::int64_t outbox_bytes(int size) { return size * block_bytes_for(outbox_budget, size); }

}  // namespace

struct SharedChannel::Control {
  struct alignas(line_pair) Post {
    std::atomic<std::uint64_t> step{0};
    Announcement announcement;
  };
  static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

  std::array<Post, 2> posts;
  std::atomic<bool> has_left{false};
};

std::int64_t SharedChannel::region_bytes(int size) {
  return static_cast<std::int64_t>(sizeof(Control)) + 2 * outbox_bytes(size);
}

std::size_t SharedChannel::memory_bytes(int size) { return size * region_bytes(size) + line_pair; }

SharedChannel::SharedChannel(std::string_view name, int rank, int size,
                             std::shared_ptr<void> memory, Seconds timeout)
    : Channel({.name = name,
               .rank = rank,
               .size = size,
               .block_bytes = block_bytes_for(outbox_budget, size)}),
      memory_(std::move(memory)),
      timeout_(timeout) {
  const auto address = reinterpret_cast<std::intptr_t>(memory_.get());
  regions_ = {advance(memory_.get(), round_up(address, line_pair) - address), region_bytes(size)};
  new (regions_[rank]) Control;
}

void* SharedChannel::outbox(std::int64_t /*bytes*/, Stream /*stream*/) {
  outbox_is_published_ = false;
  return outbox_of(info().rank, step_ + 1);
}

Blocks SharedChannel::announce(const Announcement& announcement, Stream /*stream*/) {
  control(info().rank).posts[(step_ + 1) % 2].announcement = announcement;
  take_step();
  return {&control(0).posts[step_ % 2].announcement, regions_.stride};
}

Blocks SharedChannel::exchange(Pattern pattern, std::int64_t bytes, Stream /*stream*/) {
  if (!outbox_is_published_) take_step();
  const std::int64_t offset = pattern == Pattern::AllToAll ? info().rank * bytes : 0;
  return {advance(outbox_of(0, step_), offset), regions_.stride};
}

void SharedChannel::abort() noexcept {
  control(info().rank).has_left.store(true, std::memory_order_release);
}

SharedChannel::Control& SharedChannel::control(int rank) const {
  return *static_cast<Control*>(regions_[rank]);
}

void* SharedChannel::outbox_of(int rank, std::uint64_t step) const {
  const std::int64_t skipped = step % 2 == 0 ? 0 : info().size * info().block_bytes;
  return advance(&control(rank) + 1, skipped);
}

void SharedChannel::take_step() {
  ++step_;
  control(info().rank).posts[step_ % 2].step.store(step_, std::memory_order_release);
  outbox_is_published_ = true;
  for (int rank = 0; rank < info().size; ++rank) {
    if (rank != info().rank) wait_for(rank);
  }
}

void SharedChannel::wait_for(int rank) {
  const Control& peer = control(rank);
  const auto has_arrived = [&] {
    return peer.posts[step_ % 2].step.load(std::memory_order_acquire) == step_;
  };
  for (Backoff backoff(timeout_); !has_arrived();) {
    if (!backoff.wait() && !has_arrived()) {
      fail(ErrorKind::Timeout, "rank {} did not arrive within {} s", rank, timeout_.count());
    }
    if (backoff.is_spinning()) continue;
    // A rank may leave as soon as it has taken its last step.
    if (peer.has_left.load(std::memory_order_acquire) && !has_arrived()) {
      fail(ErrorKind::Backend, "rank {} has failed or left the group", rank);
    }
    while_waiting();
  }
}

}  // namespace treefold::collective
