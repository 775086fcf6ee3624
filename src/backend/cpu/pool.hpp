// The process's worker threads.
#pragma once

#include <cstdint>
#include <functional>

namespace treefold::cpu {

inline constexpr int max_threads = 1024;

/// Calls `body` once for each index below `count`, on the calling thread and up to `threads` - 1
/// workers, which run in the default floating-point environment. It rethrows the first exception.
///
/// The caller never waits for a worker to wake, nor for another caller: it takes indices itself
/// until help arrives.
void parallel_for(std::int64_t count, int threads, const std::function<void(std::int64_t)>& body);

/// The same without allocating, however much `body` captures.
template <typename Body>
void parallel_for(std::int64_t count, int threads, const Body& body) {
  parallel_for(count, threads, std::function<void(std::int64_t)>(std::cref(body)));
}

}  // namespace treefold::cpu
