// A pool for calls that may last only microseconds, so the caller never waits for a worker to wake.
// It offers its job to the first few workers and starts working. Those that are spinning, or wake
// in time, take the offer and help. When no index is left, the caller withdraws the other offers
// and waits only for the workers that took theirs.
//
// Moving a cache line between cores takes about 0.1 microseconds, so no line is written by all the
// threads in turn.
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
#include <ranges>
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
      : threads_(threads), shares_(std::min(threads, most_shares)), body_(body) {
    for (int i = 0; i < shares_; ++i) {
      const Range range = part_of(count, shares_, i);
      storage_[i].next.store(range.first, std::memory_order_relaxed);
      storage_[i].end = range.end();
    }
  }

  int threads() const { return threads_; }

  /// False if there was no index left to run.
  bool run_one() {
    return std::ranges::any_of(shares(), [&](Share& share) { return run_one_of(share); });
  }

  /// A thread starts on the same share in every job, since its caches may still hold what it
  /// touched there.
  void drain(int thread) {
    for (int i = 0; i < shares_; ++i) {
      while (run_one_of(storage_[(thread + i) % shares_])) {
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
      body_({index, index + 1 < share.end});
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
      for (Share& each : shares()) each.next.store(each.end, std::memory_order_relaxed);
    }
    return true;
  }

  std::array<Share, most_shares> storage_;
  int threads_;
  int shares_;
  const std::function<void(Item)>& body_;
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

/// Where one worker is offered jobs.
class Mailbox {
 public:
  void offer(Job& job) {
    job_ = &job;
    state_.store(State::Offered, std::memory_order_release);
  }

  /// Whether the worker is done with the job, or now never starts on it.
  bool withdraw() {
    State state = state_.load(std::memory_order_acquire);
    return state == State::Empty ||
           (state == State::Offered && state_.compare_exchange_strong(state, State::Empty));
  }

  /// Whether the worker was asleep.
  bool wake() {
    // Both sides exchange this, so either it is seen set here, or the worker sees its offer.
    if (!sleeps_.exchange(false)) return false;
    // Taking the lock waits out a worker that has found no offer and is not yet asleep.
    {
      const std::lock_guard lock(mutex_);
    }
    wakeup_.notify_one();
    return true;
  }

  // The rest is the worker's side.
  bool take() {
    State state = state_.load(std::memory_order_relaxed);
    return state == State::Offered && state_.compare_exchange_weak(state, State::Taken);
  }

  Job& job() const { return *job_; }
  void finish() { state_.store(State::Empty, std::memory_order_release); }

  void sleep() {
    std::unique_lock lock(mutex_);
    wakeup_.wait(lock, [&] {
      sleeps_.exchange(true);
      return state_.load() == State::Offered;
    });
    sleeps_ = false;
  }

 private:
  enum class State : std::uint8_t { Empty, Offered, Taken };

  alignas(cache_line) std::atomic<State> state_ = State::Empty;
  Job* job_ = nullptr;
  alignas(cache_line) std::atomic<bool> sleeps_ = false;
  std::mutex mutex_;
  std::condition_variable wakeup_;
};

/// Serves one job at a time. Its caller is thread 0, and the workers are numbered from 1.
class Pool {
 public:
  /// False, with nothing done, if another job has the pool.
  bool try_run(Job& job) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    hire(job.threads() - 1);
    const auto helpers = std::span(mailboxes_).subspan(1, std::min(job.threads() - 1, workers_));
    // Those that a worker wakes have their offers before it has its own.
    for (const auto& helper : std::views::reverse(helpers)) helper->offer(job);
    // The first may be awake but waiting for a core, so any other sleeper will do.
    if (!helpers.empty() && !helpers[0]->wake() && sleepers_ > workers_ - std::ssize(helpers)) {
      for (const auto& helper : helpers) {
        if (helper->wake()) break;
      }
    }
    job.drain(0);
    const auto all_left = [&] {
      return std::ranges::count_if(helpers, &Mailbox::withdraw) == std::ssize(helpers);
    };
    if (!spin_until(10 * spin_time, all_left)) {
      while (!all_left()) std::this_thread::sleep_for(spin_time);
    }
    taken_.store(false, std::memory_order_release);
    return true;
  }

 private:
  void hire(int count) {
    if (workers_ >= count) return;
    const SignalsBlocked blocked;
    try {
      for (; workers_ < count; ++workers_) {
        mailboxes_[workers_ + 1] = std::make_unique<Mailbox>();
        std::thread worker([this, number = workers_ + 1] { serve(number); });
        // Named from here, since the call may return before the worker first runs.
        pthread_setname_np(worker.native_handle(), "treefold");
        worker.detach();
      }
    } catch (const std::exception&) {
      // Safe to ignore: the job runs on the threads that there are.
    }
  }

  // Each worker wakes two more, so the caller pays for one system call.
  void work(Job& job, int thread) {
    for (const int other : {2 * thread, 2 * thread + 1}) {
      if (other < job.threads() && mailboxes_[other]) mailboxes_[other]->wake();
    }
    job.drain(thread);
  }

  [[noreturn]] void serve(int number) {
    const DefaultFloatEnvironment environment;
    Mailbox& mailbox = *mailboxes_[number];
    while (true) {
      adopt_process_affinity();
      while (spin_until(spin_time, [&] { return mailbox.take(); })) {
        work(mailbox.job(), number);
        mailbox.finish();
      }
      ++sleepers_;
      mailbox.sleep();
      --sleepers_;
    }
  }

  std::array<std::unique_ptr<Mailbox>, max_threads> mailboxes_;  ///< By thread.
  alignas(cache_line) std::atomic<bool> taken_ = false;  ///< Guards the hiring and the offers.
  int workers_ = 0;
  std::atomic<int> sleepers_ = 0;
};

/// Runs a job on the caller's OpenMP team. The whole team is started, even if the job is for fewer
/// threads, since GCC's runtime would end those that a smaller one leaves out.
void run_on_team(OpenMpParallel parallel, Job& job) {
  struct Seats {
    Job& job;
    std::atomic<int> free;
  } seats{job, job.threads()};
  const auto work = [](void* data) {
    static std::atomic<int> threads_seen = 0;
    thread_local const int number = threads_seen++;
    Seats& shared = *static_cast<Seats*>(data);
    const int seat = --shared.free;
    if (seat < 0) return;
    const DefaultFloatEnvironment environment;
    // Where only some threads find seats, their numbers may stand for the same share.
    shared.job.drain(shared.job.threads() < threads_seen ? seat : number);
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
  threads = static_cast<int>(std::min<std::int64_t>({count, threads, max_threads}));
  if (threads <= 1) {
    for (std::int64_t index = 0; index < count; ++index) body({index, index + 1 < count});
    return;
  }
  Job job(count, threads, body);
  if (const OpenMpParallel parallel = openmp_parallel.load(std::memory_order_relaxed)) {
    run_on_team(parallel, job);
  } else {
    while (!pool().try_run(job) && job.run_one()) {
    }
  }
  job.rethrow();
}

}  // namespace treefold::cpu

void treefold::use_openmp_threads(OpenMpParallel parallel) noexcept {
  cpu::openmp_parallel = parallel;
}
