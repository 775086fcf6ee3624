// The process's worker threads.
#pragma once

#include <cstdint>
#include <functional>
#include <type_traits>

namespace treefold::cpu {

inline constexpr int max_threads = 1024;

struct Item {
  std::int64_t index;
  bool goes_on;  ///< Whether the same thread is likely to run the next index next.
};

/// Calls `body` once for each index below `count`, on the calling thread and up to `threads` - 1
/// workers, which run in the default floating-point environment. It rethrows the first exception.
///
/// The caller never waits for a worker to wake, nor for another caller: it takes indices itself
/// until help arrives.
void parallel_for(std::int64_t count, int threads, const std::function<void(Item)>& body);

/// The same without allocating, however much `body` captures. It may take the index alone.
template <typename Body>
void parallel_for(std::int64_t count, int threads, const Body& body) {
  if constexpr (std::is_invocable_v<Body, Item>) {
    parallel_for(count, threads, std::function<void(Item)>(std::cref(body)));
  } else {
    parallel_for(count, threads, [&body](Item item) { body(item.index); });
  }
}

}  // namespace treefold::cpu
