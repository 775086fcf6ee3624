#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "core/fail.hpp"
#include "treefold/group.hpp"

namespace treefold::collective {

using Seconds = std::chrono::duration<double>;

inline void check_timeout(Seconds timeout) {
  if (timeout.count() > 0) return;
  fail(ErrorKind::InvalidArgument, "a group's timeout must be positive, not {} s", timeout.count());
}

/// Paces a polling loop. It spins for a few microseconds, then yields, then sleeps, so that ranks
/// which outnumber the cores do not starve the one that they wait for.
class Backoff {
 public:
  explicit Backoff(const GroupOptions& options) : options_(options) {}

  /// Waits a little. False once the timeout has passed.
  bool wait() {
    if (polls_ < spins) {
      if (++polls_ == spins) start_ = Clock::now();
      relax();
      return true;
    }
    const Seconds waited = Clock::now() - start_;
    if (waited < yielding) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Seconds>(waited / 16, longest_sleep));
    }
    if (options_.on_wait && waited >= next_report_) {
      next_report_ = waited + report_interval;
      options_.on_wait();
    }
    return waited < options_.timeout;
  }

  bool is_spinning() const { return polls_ < spins; }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr int spins = 512;
  static constexpr std::chrono::milliseconds yielding{1};
  static constexpr std::chrono::milliseconds longest_sleep{2};
  static constexpr std::chrono::milliseconds report_interval{50};

  static void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

  const GroupOptions& options_;
  Seconds next_report_ = report_interval;
  int polls_ = 0;
  Clock::time_point start_;
};

}  // namespace treefold::collective
