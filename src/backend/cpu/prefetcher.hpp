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
  void clear() { queued_ = stream_ = column_ = count_ = current_ = 0; }

  /// Queues `segments` runs of `bytes`, `stride` apart. False if the queue is full.
  bool add(const std::byte* start, std::int64_t bytes, std::int64_t segments, std::int64_t stride) {
    if (count_ == capacity) return false;
    const auto address = reinterpret_cast<std::intptr_t>(start);
    Region region{address, bytes, segments, stride};
    if (segments == 1) {
      region.segments = std::min(streams, floor_pow2(bytes / burst));
      const std::int64_t part = ((bytes - 1) >> ceil_log2(region.segments)) + 1;
      region.stride = region.bytes = round_up(part, cache_line);
    } else if ((address | stride) % cache_line != 0) {
      region.bytes += cache_line - 1;
    }
    queued_ += region.bytes * region.segments;
    regions_[count_++] = region;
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
  static constexpr std::int64_t burst = 8 * cache_line;

  struct Region {
    std::intptr_t start;
    std::int64_t bytes;
    std::int64_t segments;
    std::int64_t stride;
  };

  /// One burst of one stream. Returns its size.
  [[gnu::always_inline]] std::int64_t fetch() {
    if (current_ == count_) return allowed_ = 0;
    Region& region = regions_[current_];
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a burst may end outside any object.
    const auto* at =
        reinterpret_cast<const char*>(region.start + stream_ * region.stride + column_);
    const std::int64_t bytes = std::min(burst, region.bytes - column_);
    if (bytes == burst) {
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < burst; i += cache_line) __builtin_prefetch(at + i);
    } else {
      for (std::int64_t i = 0; i < bytes; i += cache_line) __builtin_prefetch(at + i);
    }
    if (++stream_ == std::min(streams, region.segments)) {
      stream_ = 0;
      column_ += burst;
      if (column_ >= region.bytes) {
        column_ = 0;
        region.start += streams * region.stride;
        region.segments -= streams;
        if (region.segments <= 0) ++current_;
      }
    }
    allowed_ -= bytes;
    return bytes;
  }

  std::int64_t queued_ = 0;
  std::int64_t allowed_ = 0;
  std::int64_t rate_ = 0;  ///< For each element. Like `due_`, it counts bytes times `whole`.
  std::int64_t due_ = 0;
  std::int64_t stream_ = 0;
  std::int64_t column_ = 0;
  int count_ = 0;
  int current_ = 0;
  std::array<Region, capacity> regions_;
};

}  // namespace treefold::cpu
