// A pool for calls that may last only microseconds, so the caller never waits for a worker to wake.
// It opens a number of *seats* on its job and starts working. Workers that are spinning, or wake in
// time, each take a seat and help. When no index is left, the caller withdraws the free seats and
// waits only for the workers that are seated.
#include "backend/cpu/platform/pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <exception>
#include <memory>
#include <mutex>
#include <span>
#include <system_error>
#include <thread>

#include "backend/cpu/kernels/prefetcher.hpp"
#include "backend/cpu/platform/host.hpp"
#include "backend/cpu/range.hpp"
#include "core/float_environment.hpp"
#include "treefold/openmp.hpp"

namespace treefold::cpu {
namespace {

using namespace std::chrono_literals;

/// Long enough to bridge the gap between two calls from an interpreter.
constexpr auto spin_time = 100us;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Whether `condition` came true in time.
template <typename Condition>
bool spin_until(std::chrono::microseconds limit, Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  do {
    for (int i = 0; i < 256; ++i) {
      if (condition()) return true;
      relax();
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// Each thread starts on a share of its own, and then helps with the others in turn.
class Job {
 public:
  Job(std::int64_t count, int threads, const std::function<void(Item)>& body)
      : shares_(count > threads ? std::min(threads, most_shares) : 1), body_(body) {
    for (int i = 0; i < shares_; ++i) {
      const Range range = part_of(count, shares_, i);
      storage_[i].next.store(range.first, std::memory_order_relaxed);
      storage_[i].end = range.end();
    }
  }

  /// False if there was no index left to run.
  bool run_one() {
    return std::ranges::any_of(shares(), [&](Share& share) { return run_one_of(share); });
  }

  /// A thread starts on the same share in every job if it can, since its caches may still hold
  /// what it touched there.
  void drain(int thread) {
    int own = thread % shares_;
    for (int tries = 1; tries < shares_ && (started_.fetch_or(1U << own) >> own & 1U) != 0;
         ++tries) {
      own = (own + 1) % shares_;
    }
    for (int i = 0; i < shares_; ++i) {
      while (run_one_of(storage_[(own + i) % shares_])) {
      }
    }
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  static constexpr int most_shares = 32;

  struct alignas(cache_line) Share {
    std::atomic<std::int64_t> next;
    std::int64_t end;
  };

  std::span<Share> shares() { return std::span(storage_).first(shares_); }

  bool run_one_of(Share& share) {
    if (share.next.load(std::memory_order_relaxed) >= share.end) return false;
    const std::int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
    if (index >= share.end) return false;
    try {
      body_({index, shares_ > 1 && index + 1 < share.end});
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
      for (Share& each : shares()) each.next.store(each.end, std::memory_order_relaxed);
    }
    return true;
  }

  std::array<Share, most_shares> storage_;
  int shares_;
  const std::function<void(Item)>& body_;
  std::atomic<std::uint32_t> started_ = 0;  ///< A bit for each share.
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
};

/// Threads started meanwhile leave the process's signals to the threads that expect them.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t signals;
    sigfillset(&signals);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&signals, fault);
    pthread_sigmask(SIG_BLOCK, &signals, &saved_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

 private:
  sigset_t saved_{};
};

/// Serves one job at a time. The job offers seats, and is over when no worker sits in one.
class Pool {
 public:
  /// False, with nothing done, if another job has the pool.
  bool try_run(Job& job, int helpers) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    hire(helpers);
    job_ = &job;
    state_.store(std::min(helpers, workers_) * free_seat);
    if (sleepers_.load() > std::max(0, workers_ - helpers)) wake_one();
    job.drain(0);
    state_.fetch_and(free_seat - 1);
    const auto all_left = [&] { return state_.load(std::memory_order_acquire) == 0; };
    if (!spin_until(10 * spin_time, all_left)) {
      while (!all_left()) std::this_thread::sleep_for(spin_time);
    }
    taken_.store(false, std::memory_order_release);
    return true;
  }

 private:
  static constexpr int free_seat = 1 << 16;

  void hire(int count) {
    if (workers_ >= count) return;
    const SignalsBlocked blocked;
    try {
      for (; workers_ < count; ++workers_) {
        std::thread worker([this, number = workers_ + 1] { serve(number); });
        // Named from here, since the call may return before the worker first runs.
        pthread_setname_np(worker.native_handle(), "treefold");
        worker.detach();
      }
    } catch (const std::exception&) {
      // Safe to ignore: the job runs on the threads that there are.
    }
  }

  bool has_seat() const { return state_.load() >= free_seat; }

  bool take_seat() {
    int state = state_.load(std::memory_order_relaxed);
    return state >= free_seat &&
           state_.compare_exchange_weak(state, state - free_seat + 1, std::memory_order_acquire);
  }

  // Taking the lock waits out a worker that has found no seat and is not yet asleep.
  void wake_one() {
    {
      const std::lock_guard lock(mutex_);
    }
    wakeup_.notify_one();
  }

  // Each woken worker wakes two more, so the caller pays for one system call.
  void sleep() {
    {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wakeup_.wait(lock, [&] { return has_seat(); });
      --sleepers_;
    }
    for (int others = 1; others <= 2; ++others) {
      if (state_.load() / free_seat > others && sleepers_.load() > 0) wake_one();
    }
  }

  [[noreturn]] void serve(int number) {
    const DefaultFloatEnvironment environment;
    for (;; sleep()) {
      adopt_process_affinity();
      while (spin_until(spin_time, [&] { return take_seat(); })) {
        job_->drain(number);
        state_.fetch_sub(1, std::memory_order_release);
      }
    }
  }

  std::atomic<bool> taken_ = false;  ///< Guards `workers_`, and writing `job_`.
  int workers_ = 0;
  Job* job_ = nullptr;
  std::atomic<int> state_ = 0;  ///< Free seats times `free_seat`, plus the seated workers.
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wakeup_;
};

/// Runs a job on up to `threads` threads of the caller's OpenMP team. The whole team is started,
/// since GCC's runtime would end the threads that a smaller one leaves out.
void run_on_team(OpenMpParallel parallel, Job& job, int threads) {
  struct Seats {
    Job& job;
    std::atomic<int> free;
  } seats{job, threads};
  const auto work = [](void* data) {
    static std::atomic<int> threads_seen = 0;
    thread_local const int number = threads_seen++;
    Seats& shared = *static_cast<Seats*>(data);
    if (shared.free-- <= 0) return;
    const DefaultFloatEnvironment environment;
    shared.job.drain(number);
  };
  parallel(work, &seats, 0, 0);
}

std::atomic<OpenMpParallel> openmp_parallel = nullptr;

// A pool is never destroyed, since calls may still run at exit. The child of a fork has none of
// its threads, and perhaps a locked mutex, so it starts another. It has no OpenMP team either.
std::atomic<Pool*> current_pool = nullptr;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  current_pool = nullptr;
  openmp_parallel = nullptr;
});

Pool& pool() {
  Pool* existing = current_pool.load(std::memory_order_acquire);
  if (existing != nullptr) return *existing;
  auto fresh = std::make_unique<Pool>();
  return current_pool.compare_exchange_strong(existing, fresh.get()) ? *fresh.release() : *existing;
}

}  // namespace

void parallel_for(std::int64_t count, int threads, const std::function<void(Item)>& body) {
  const auto helpers = static_cast<int>(std::min<std::int64_t>({count, threads, max_threads}) - 1);
  if (helpers <= 0) {
    for (std::int64_t index = 0; index < count; ++index) body({index, index + 1 < count});
    return;
  }
  Job job(count, helpers + 1, body);
  if (const OpenMpParallel parallel = openmp_parallel.load(std::memory_order_relaxed)) {
    run_on_team(parallel, job, helpers + 1);
  } else {
    while (!pool().try_run(job, helpers) && job.run_one()) {
    }
  }
  job.rethrow();
}

}  // namespace treefold::cpu

void treefold::use_openmp_threads(OpenMpParallel parallel) noexcept {
  cpu::openmp_parallel = parallel;
}
