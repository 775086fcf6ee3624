#include "backend/cpu/platform/pool.hpp"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <latch>
#include <mutex>
#include <set>
#include <span>
#include <stdexcept>
#include <thread>
#include <vector>

#include "backend/cpu/platform/host.hpp"
#include "support/compare.hpp"
#include "support/tensors.hpp"
#include "treefold/treefold.hpp"

namespace treefold::cpu {
namespace {

/// Runs `check` on `threads` threads at once, which hangs unless the pool has that many.
template <typename Check>
bool holds_on_each(int threads, Check check) {
  std::latch arrived(threads);
  std::atomic<int> passed = 0;
  parallel_for(threads, threads, [&](std::int64_t /*index*/) {
    arrived.arrive_and_wait();
    passed += check() ? 1 : 0;
  });
  return passed == threads;
}

template <typename Check>
bool holds_in_child(Check check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

#ifdef __SANITIZE_THREAD__
#define SKIP_FORKS() GTEST_SKIP() << "ThreadSanitizer forbids new threads after a fork"
#else
#define SKIP_FORKS() (void)0
#endif

TEST(Pool, RunsEachIndexOnce) {
  for (const int threads : {1, 2, 7}) {
    for (const int count : {0, 1, 2, 1000}) {
      std::vector<int> runs(count);
      parallel_for(count, threads, [&](std::int64_t index) { ++runs[index]; });
      EXPECT_EQ(runs, std::vector<int>(count, 1));
    }
  }
}

// The first thread to arrive is held, so the other must take over the rest of its share.
TEST(Pool, AThreadGoesOnThroughItsShareAndThenHelps) {
  constexpr std::int64_t count = 20;
  std::latch held(1);
  std::latch others_done(count - 1);
  std::vector<std::int64_t> order;
  std::vector<std::int64_t> last_of_a_share;
  parallel_for(count, 2, [&](Item item) {
    if (item.index == 0) {
      held.count_down();
      return others_done.wait();
    }
    held.wait();
    order.push_back(item.index);
    if (!item.goes_on) last_of_a_share.push_back(item.index);
    others_done.count_down();
  });
  EXPECT_TRUE(std::ranges::is_sorted(std::span(order).first(10)));
  EXPECT_EQ(order.front(), 10);
  EXPECT_EQ(last_of_a_share, (std::vector<std::int64_t>{19, 9}));
}

TEST(Pool, WakesEverySleepingWorker) {
  for (int round = 0; round < 3; ++round) {
    EXPECT_TRUE(holds_on_each(9, [] { return true; }));
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

TEST(Pool, UsesNoMoreThreadsThanAsked) {
  ASSERT_TRUE(holds_on_each(6, [] { return true; }));
  std::mutex mutex;
  std::set<std::thread::id> seen;
  parallel_for(200, 2, [&](std::int64_t /*index*/) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    const std::lock_guard lock(mutex);
    seen.insert(std::this_thread::get_id());
  });
  EXPECT_LE(seen.size(), 2);
}

// Caches stay useful only so.
TEST(Pool, EachThreadStartsOnTheSameShareInEveryJob) {
  ASSERT_TRUE(holds_on_each(6, [] { return true; }));
  const auto threads_by_index = [] {
    std::latch arrived(3);
    std::vector<std::thread::id> ids(3);
    parallel_for(3, 3, [&](std::int64_t index) {
      ids[index] = std::this_thread::get_id();
      arrived.arrive_and_wait();
    });
    return ids;
  };
  const std::vector<std::thread::id> first = threads_by_index();
  for (int job = 0; job < 20; ++job) EXPECT_EQ(threads_by_index(), first);
}

TEST(Pool, PassesOnExceptionsAndCarriesOn) {
  const auto failing = [](std::int64_t index) {
    if (index % 2 == 1) throw std::runtime_error("odd");
  };
  EXPECT_THROW(parallel_for(100, 4, failing), std::runtime_error);
  EXPECT_TRUE(holds_on_each(4, [] { return true; }));
}

TEST(Pool, ServesManyCallers) {
  const Tensor x = test::random_tensor({DType::Float32, {1 << 19}}, 1);
  const Tensor expected = sum(x, {.threads = 1});
  std::vector<std::jthread> callers(6);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int i = 0; i < 30; ++i) EXPECT_TRUE(test::same_bits(expected, sum(x, {.threads = 4})));
    });
  }
}

TEST(Pool, SurvivesAForkInTheMiddleOfAJob) {
  SKIP_FORKS();
  std::latch started(3);
  std::latch forked(1);
  const std::jthread busy([&] {
    parallel_for(3, 3, [&](std::int64_t /*index*/) {
      started.count_down();
      forked.wait();
    });
  });
  started.wait();
  EXPECT_TRUE(holds_in_child([] { return holds_on_each(3, [] { return true; }); }));
  forked.count_down();
}

TEST(Pool, WorkersIgnoreTheirCreatorsRoundingMode) {
  SKIP_FORKS();
  EXPECT_TRUE(holds_in_child([] {
    std::fesetround(FE_UPWARD);
    const std::thread::id caller = std::this_thread::get_id();
    return holds_on_each(3, [&] {
      const volatile float tiny = 0x1p-30F;
      return (1 + tiny == 1) == (std::this_thread::get_id() != caller);
    });
  }));
}

TEST(Pool, FollowsTheAffinityOfTheProcess) {
  SKIP_FORKS();
  EXPECT_TRUE(holds_in_child([] {
    const bool started = holds_on_each(3, [] { return true; });
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    const auto is_pinned = [&] {
      cpu_set_t mask;
      return sched_getaffinity(0, sizeof mask, &mask) == 0 && CPU_EQUAL(&mask, &one);
    };
    // Workers look when they wake, so they must first fall asleep.
    while (!holds_on_each(3, is_pinned)) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return started && usable_cores() == 1;
  }));
}

}  // namespace
}  // namespace treefold::cpu
