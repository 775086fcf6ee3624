#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "core/integers.hpp"

namespace treefold::cpu {

inline constexpr std::int64_t cache_line = 64;

/// Fetches the next tile a little at a time while kernels work on this one, so that memory and
/// arithmetic overlap. The caller queues the memory with `add`, and before each kernel grants a
/// part of it with `allow`. The kernel calls `pace` as it goes, which issues prefetches at an even
/// rate.
///
/// They are issued in *bursts* of a few cache lines. A burst takes its lines from several distant
/// streams, if the processor draws more bandwidth from many pages than from one. Lines go to the
/// second-level cache only, which is a tenth faster on AMD's Zen 4 and no slower on Intel's Xeons.
class Prefetcher {
 public:
  /// Where the source is a stream, a copy that interleaves or separates channels instead prefetches
  /// for itself, so many bytes ahead.
  std::int64_t copy_lead = 0;

  /// Forgets what is left to fetch.
  void clear() { queued_ = allowed_ = count_ = current_ = 0; }

  /// Queues `segments` runs of `bytes`, `stride` apart. False if the queue is full.
  bool add(const std::byte* start, std::int64_t bytes, std::int64_t segments, std::int64_t stride);

  /// Divides all that is queued into equal rations for so many tiles.
  void ration(std::int64_t tiles) { queued_ = ceil_div(queued_, tiles); }

  static constexpr int whole = 1024;

  /// Spreads `share` / `whole` of a tile's ration over the work on so many elements.
  void allow(int share, std::int64_t elements) {
    allowed_ = (queued_ * share + whole - 1) / whole;
    rate_ = static_cast<std::int64_t>(static_cast<float>(allowed_ * one_burst) /
                                      static_cast<float>(elements));
  }

  /// Kernels call this as they go, with the elements that they are about to work on.
  [[gnu::always_inline]] void pace(std::int64_t elements) {
    if (allowed_ == 0) return;
    std::int64_t due = due_ + elements * rate_;
    for (; due > 0 && allowed_ > 0; due -= one_burst) fetch();
    due_ = due;
  }

  /// Fetches the rest of the allowance.
  void flush() {
    while (allowed_ > 0) fetch();
    due_ = 0;
  }

 private:
  static constexpr int capacity = 32;
  static constexpr int lines_per_burst = 8;
  static constexpr std::int64_t one_burst = 1 << 20;

  /// Streams that move in step, each through segments of its own.
  struct Region {
    std::uintptr_t at;
    std::int64_t left;    ///< Bursts in this segment.
    std::int64_t bursts;  ///< In each segment.
    std::int64_t skip;    ///< From the end of one to the next.
    std::int64_t segments;
    /// From each line of a burst to the next. The last leads to the next burst.
    std::array<std::int64_t, lines_per_burst> steps;
  };

  bool add_streams(std::uintptr_t start, std::int64_t bytes, std::int64_t streams, std::int64_t gap,
                   std::int64_t segments, std::int64_t stride);

  [[gnu::always_inline]] void fetch() {
    if (current_ == count_) {
      allowed_ = 0;
      return;
    }
    --allowed_;
    Region& region = regions_[current_];
    // Each address waits for the one before, so the processor cannot reorder the prefetches. AMD's
    // own prefetcher would otherwise lose track of the stream.
    std::uintptr_t at = region.at;
#pragma GCC unroll 8
    for (const std::int64_t step : region.steps) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): a burst may end outside any object.
      __builtin_prefetch(reinterpret_cast<const void*>(at), 0, 2);
      at += step;
    }
    region.at = at;
    if (--region.left > 0) return;
    region.at += region.skip;
    region.left = region.bursts;
    if (--region.segments == 0) ++current_;
  }

  std::int64_t queued_ = 0;  ///< In bursts, like `allowed_`.
  std::int64_t allowed_ = 0;
  std::int64_t rate_ = 0;  ///< For each element. Like `due_`, it counts bursts times `one_burst`.
  std::int64_t due_ = 0;
  int count_ = 0;
  int current_ = 0;
  std::array<Region, capacity> regions_;
};

}  // namespace treefold::cpu
