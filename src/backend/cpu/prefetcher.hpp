#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "core/integers.hpp"

namespace treefold::cpu {

inline constexpr std::int64_t cache_line = 64;

/// Fetches the next tile a little at a time while kernels work on this one, so that memory and
/// arithmetic overlap. It reads several distant streams in turn, because a core draws more
/// bandwidth from many pages than from one.
class Prefetcher {
 public:
  /// Forgets what is left to fetch.
  void clear() { queued_ = left_ = count_ = current_ = 0; }

  /// Queues `segments` runs of `bytes`, `stride` apart. False if the queue is full.
  bool add(const std::byte* start, std::int64_t bytes, std::int64_t segments, std::int64_t stride) {
    if (count_ == capacity) return false;
    const auto address = reinterpret_cast<std::intptr_t>(start);
    if (segments == 1) {
      // Two streams in one page would confuse the processor's own prefetcher.
      segments = std::clamp<std::int64_t>((bytes + page / 2) / page, 1, streams);
      stride = bytes = round_up(ceil_div(bytes + address % cache_line, segments), cache_line);
    } else if ((address | stride) % cache_line != 0) {
      bytes += cache_line - 1;
    }
    queued_ += bytes * segments;
    regions_[count_++] = {address, bytes, segments, stride, 0};
    return true;
  }

  static constexpr int whole = 1024;

  /// Spreads `share` / `whole` of all that was queued over the work on so many elements.
  void allow(int share, std::int64_t elements) {
    allowed_ += (queued_ * share + whole - 1) / whole;
    rate_ = static_cast<std::int64_t>(static_cast<float>(allowed_ * whole) /
                                      static_cast<float>(elements));
  }

  /// Kernels call this as they go, with the elements that they are about to work on.
  [[gnu::always_inline]] void pace(std::int64_t elements) {
    if (allowed_ <= 0) return;
    for (due_ += elements * rate_; due_ > 0 && allowed_ > 0;) due_ -= fetch() * whole;
  }

  /// Fetches the rest of the allowance.
  void flush() {
    while (allowed_ > 0) fetch();
    due_ = 0;
  }

 private:
  static constexpr int capacity = 16;
  static constexpr std::int64_t streams = 8;
  static constexpr std::int64_t page = 4096;
  static constexpr std::int64_t burst = 4 * cache_line;

  struct Region {
    std::intptr_t start;
    std::int64_t bytes;
    std::int64_t segments;
    std::int64_t stride;
    std::int64_t column;  ///< How far the first few segments have been fetched.
  };

  /// One burst of one stream. Returns its size.
  [[gnu::always_inline]] std::int64_t fetch() {
    if (left_ == 0 && !start_round()) return allowed_ = 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a burst may end outside any object.
    const auto* at = reinterpret_cast<const char*>(at_);
    __builtin_prefetch(at);
    if (bytes_ > cache_line) __builtin_prefetch(at + cache_line);
    if (bytes_ > 2 * cache_line) {
      __builtin_prefetch(at + 2 * cache_line);
      __builtin_prefetch(at + 3 * cache_line);
    }
    at_ += stride_;
    --left_;
    allowed_ -= bytes_;
    return bytes_;
  }

  /// A round takes a burst from each stream of one region. The regions take turns.
  [[gnu::always_inline]] bool start_round() {
    if (count_ == 0) return false;
    if (++current_ >= count_) current_ = 0;
    Region& region = regions_[current_];
    at_ = region.start + region.column;
    stride_ = region.stride;
    bytes_ = std::min(burst, region.bytes - region.column);
    left_ = std::min(streams, region.segments);
    region.column += burst;
    if (region.column >= region.bytes) {
      region.column = 0;
      region.start += streams * region.stride;
      region.segments -= streams;
      if (region.segments <= 0) region = regions_[--count_];
    }
    return true;
  }

  std::int64_t queued_ = 0;
  std::int64_t allowed_ = 0;
  std::int64_t rate_ = 0;  ///< For each element. Like `due_`, it counts bytes times `whole`.
  std::int64_t due_ = 0;
  std::intptr_t at_ = 0;  ///< The next of the round's bursts, of which `left_` remain.
  std::int64_t stride_ = 0;
  std::int64_t bytes_ = 0;
  std::int64_t left_ = 0;
  int count_ = 0;
  int current_ = 0;
  std::array<Region, capacity> regions_;
};

}  // namespace treefold::cpu
