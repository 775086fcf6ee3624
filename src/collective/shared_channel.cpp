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

// A fold reads the same offset of many blocks. The gap keeps those from sharing a cache set.
std::int64_t block_pitch(std::int64_t block_bytes) { return block_bytes + 3 * line_pair; }

void* aligned(void* memory) {
  const auto address = reinterpret_cast<std::intptr_t>(memory);
  return advance(memory, round_up(address, line_pair) - address);
}

// Evenly spaced blocks, given the addresses of those for ranks 0 and 1.
Blocks from_first_two(const void* first, const void* second) {
  return {first, reinterpret_cast<std::intptr_t>(second) - reinterpret_cast<std::intptr_t>(first)};
}

}  // namespace

// What one rank tells the others. Only that rank writes it.
struct SharedChannel::Control {
  struct alignas(line_pair) Post {
    std::atomic<std::uint64_t> step{0};
    std::atomic<bool> gave_up{false};  ///< The rank posted `step`, but then stopped waiting.
    CallHeader header;
  };
  static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

  std::array<Post, 2> posts;  ///< For even and for odd steps.
  std::atomic<bool> has_left{false};
};

std::size_t SharedChannel::memory_bytes(int size) {
  const std::int64_t row_bytes = size * block_pitch(block_bytes_for(outbox_budget, size));
  return line_pair + size * (sizeof(Control) + 2 * row_bytes);
}

SharedChannel::SharedChannel(std::string_view name, int rank, int size,
                             std::shared_ptr<void> memory, GroupOptions options)
    : Channel({.name = name,
               .rank = rank,
               .size = size,
               .block_bytes = block_bytes_for(outbox_budget, size)}),
      memory_(std::move(memory)),
      controls_(static_cast<Control*>(aligned(memory_.get()))),
      options_(std::move(options)) {
  new (&controls_[rank]) Control;
}

Blocks SharedChannel::outbox(Pattern pattern, std::int64_t /*bytes*/, Stream /*stream*/) {
  outbox_is_published_ = false;
  const int rank = info().rank;
  return from_first_two(block(step_ + 1, pattern, rank, 0), block(step_ + 1, pattern, rank, 1));
}

Blocks SharedChannel::gather_headers(const CallHeader& header, Stream /*stream*/) {
  controls_[info().rank].posts[(step_ + 1) % 2].header = header;
  take_step();
  return {&controls_[0].posts[step_ % 2].header, sizeof(Control)};
}

Blocks SharedChannel::transfer(Pattern pattern, std::int64_t /*bytes*/, Stream /*stream*/) {
  if (!outbox_is_published_) take_step();
  const int rank = info().rank;
  return from_first_two(block(step_, pattern, 0, rank), block(step_, pattern, 1, rank));
}

void SharedChannel::abort() noexcept {
  controls_[info().rank].has_left.store(true, std::memory_order_release);
}

void* SharedChannel::block(std::uint64_t step, Pattern pattern, int from, int to) const {
  const std::int64_t size = info().size;
  // An all-gather has one block per sender. With a single reader it is placed like any other. With
  // several, no core ends up with the only copy of its cache lines, so it stays on the diagonal.
  if (pattern == Pattern::AllGather) to = size == 2 ? 1 - from : from;
  if (step / 2 % 2 == 1) std::swap(from, to);
  const std::int64_t row = (step % 2 == 0 ? 0 : size) + from;
  return advance(controls_ + size, (row * size + to) * block_pitch(info().block_bytes));
}

void SharedChannel::take_step() {
  ++step_;
  Control::Post& post = controls_[info().rank].posts[step_ % 2];
  post.step.store(step_, std::memory_order_release);
  outbox_is_published_ = true;
  try {
    for (int rank = 0; rank < info().size; ++rank) {
      if (rank != info().rank) wait_for(rank);
    }
  } catch (...) {
    post.gave_up.store(true, std::memory_order_release);
    throw;
  }
  require_none_gave_up();
}

// A rank that timed out leaves its post behind, and a late rank must not take that for a partner.
void SharedChannel::require_none_gave_up() const {
  for (int rank = 0; rank < info().size; ++rank) {
    if (!controls_[rank].posts[step_ % 2].gave_up.load(std::memory_order_acquire)) continue;
    fail(ErrorKind::Timeout, "rank {} gave up waiting before all ranks had arrived", rank);
  }
}

void SharedChannel::wait_for(int rank) {
  const Control& peer = controls_[rank];
  const auto has_arrived = [&] {
    return peer.posts[step_ % 2].step.load(std::memory_order_acquire) == step_;
  };
  for (Backoff backoff(options_); !has_arrived();) {
    if (!backoff.wait() && !has_arrived()) {
      fail(ErrorKind::Timeout, "rank {} did not arrive within {} s", rank,
           options_.timeout.count());
    }
    if (backoff.is_spinning()) continue;
    // Ask again whether it has arrived: it may have taken this step, its last, just before leaving.
    if (peer.has_left.load(std::memory_order_acquire) && !has_arrived()) {
      fail(ErrorKind::Backend, "rank {} has failed or left the group", rank);
    }
    while_waiting();
  }
}

}  // namespace treefold::collective
