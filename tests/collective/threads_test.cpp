#include <algorithm>
#include <cstring>
#include <latch>
#include <thread>

#include "collective/scenarios.hpp"
#include "reference/reference.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "support/tensors.hpp"

namespace treefold::test {
namespace {

using namespace std::chrono_literals;

/// Gives each rank to a thread, which drops it when `work` ends.
void on_each(std::vector<Group> groups, const std::function<void(Group&)>& work) {
  std::vector<std::jthread> threads;
  for (Group& group : groups) {
    threads.emplace_back(
        [&work](Group own) {
          SCOPED_TRACE(testing::Message() << "rank " << own.rank() << " of " << own.size());
          EXPECT_NO_THROW(work(own));
        },
        std::move(group));
  }
}

void sum_ones(Group& group) {
  const Tensor x = vector_of(DType::Float32, {1});
  group.all_reduce(x, x);
}

class Threads : public testing::TestWithParam<int> {};

TEST_P(Threads, AllReduce) { on_each(Group::threads(GetParam()), check_all_reduce); }
TEST_P(Threads, ReduceSharded) { on_each(Group::threads(GetParam()), check_reduce_sharded); }
TEST_P(Threads, Errors) { on_each(Group::threads(GetParam()), check_errors); }

// More than eight ranks take several kernels to fold.
INSTANTIATE_TEST_SUITE_P(Ranks, Threads, testing::Values(1, 2, 3, 4, 7, 17),
                         testing::PrintToStringParamName());

TEST(ManyThreads, FoldInThreeLevels) {
  const Tensor stacked = random_tensor({DType::BFloat16, {67, 40}}, 1);
  const Tensor expected =
      reference::reduce(Reduction::Mean, stacked, {.axes = 0, .keepdims = true})[0];
  on_each(Group::threads(67), [&](Group& group) {
    const Tensor x = copy_to(stacked.view().slice(0, group.rank(), 1), {});
    group.all_reduce(x, x, {.op = Reduction::Mean});
    EXPECT_TRUE(same_bits(expected, x));
  });
}

TEST(MixedThreads, AgreeWithTheCpu) {
  // The rows outgrow one step of a group with a GPU.
  const Tensor stacked = random_tensor({DType::Float32, {3, 1, 1000}}, 2);
  const Tensor sums = reference::reduce(Reduction::Sum, stacked, {.axes = 0})[0];
  const Tensor expected = copy_to(sums.view().broadcast_to({4300, 1000}), {});
  for (const Device device : test_devices()) {
    if (device == Device{}) continue;
    on_each(Group::threads(std::array{device, Device{}, device}), [&](Group& group) {
      const TensorView own = stacked.view().slice(0, group.rank(), 1).reshape({1, 1000});
      const Tensor x = copy_to(copy_to(own.broadcast_to({4300, 1000}), {}), group.device());
      group.all_reduce(x, x);
      EXPECT_EQ(std::memcmp(copy_to(x, {}).data(), expected.data(), 4300 * 4000), 0);
      EXPECT_TRUE(same_bits(
          sums.view().reshape({1000}),
          group.reduce_sharded(Reduction::Sum, place(own, group.device()), {.axes = 0})[0]));
    });
  }
}

TEST(CudaThreads, RunEveryScenario) {
  const auto cuda = std::ranges::find(test_devices(), DeviceKind::Cuda, &Device::kind);
  if (cuda == test_devices().end()) GTEST_SKIP() << "there is no CUDA device";
  for (const auto check : {check_all_reduce, check_reduce_sharded, check_errors}) {
    on_each(Group::threads(std::array{*cuda, Device{}, *cuda}), check);
  }
}

TEST(ThreadFailure, AnAbsentRankEndsInATimeout) {
  std::vector<Group> groups = Group::threads(2, {.timeout = 50ms});
  EXPECT_TRUE(
      fails_with(ErrorKind::Timeout, "rank 1 did not arrive", [&] { sum_ones(groups[0]); }));
  EXPECT_TRUE(fails_with(ErrorKind::Backend, "failed", [&] { sum_ones(groups[0]); }));
}

TEST(ThreadFailure, ALateRankFailsToo) {
  for (const Device device : test_devices()) {
    std::vector<Group> groups = Group::threads(std::array{device, device}, {.timeout = 10ms});
    EXPECT_TRUE(fails_with(ErrorKind::Timeout, "did not arrive", [&] { sum_ones(groups[0]); }));
    const Tensor x = vector_of(DType::Float32, {1});
    EXPECT_TRUE(
        fails_with(ErrorKind::Timeout, "rank 0 gave up", [&] { groups[1].all_reduce(x, x); }));
    EXPECT_TRUE(same_bits(vector_of(DType::Float32, {1}), x));
  }
}

// The second call has no partner among those of rank 1, so the ranks would be out of step.
TEST(ThreadFailure, ACallOnABusyRankEndsTheGroup) {
  std::vector<Group> groups;
  std::jthread partner;
  const auto call_again = [&] {
    if (partner.joinable()) return;
    EXPECT_TRUE(
        fails_with(ErrorKind::InvalidArgument, "is in a call", [&] { sum_ones(groups[0]); }));
    partner = std::jthread([&] { sum_ones(groups[1]); });
  };
  groups = Group::threads(2, {.on_wait = call_again});
  sum_ones(groups[0]);
  EXPECT_TRUE(fails_with(ErrorKind::Backend, "failed", [&] { sum_ones(groups[0]); }));
}

TEST(ThreadFailure, AWaitCanBeCutShort) {
  const auto give_up = [calls = 0]() mutable {
    if (++calls == 2) throw Error(ErrorKind::Io, "enough");
  };
  std::vector<Group> groups = Group::threads(2, {.timeout = 30s, .on_wait = give_up});
  EXPECT_TRUE(fails_with(ErrorKind::Io, "enough", [&] { sum_ones(groups[0]); }));
  EXPECT_TRUE(fails_with(ErrorKind::Backend, "failed", [&] { sum_ones(groups[0]); }));
  EXPECT_TRUE(fails_with(ErrorKind::Timeout, "rank 0 gave up", [&] { sum_ones(groups[1]); }));
}

TEST(ThreadFailure, ARankThatLeavesOrAbortsWakesTheOthers) {
  for (const bool aborts : {false, true}) {
    std::latch woken(2);
    on_each(Group::threads(3), [&](Group& group) {
      sum_ones(group);
      if (group.rank() != 1) {
        EXPECT_TRUE(
            fails_with(ErrorKind::Backend, "rank 1 has failed or left", [&] { sum_ones(group); }));
        woken.count_down();
      } else if (aborts) {
        group.abort();
        woken.wait();
      }
    });
  }
}

TEST(ThreadFailure, WrongGroupsAreRefused) {
  using enum ErrorKind;
  EXPECT_TRUE(fails_with(InvalidArgument, "not 0", [] { Group::threads(0); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "timeout", [] { Group::threads(2, {.timeout = 0s}); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "CUDA device", [] { Group::from_nccl({}, 0, 1, {}); }));
  EXPECT_TRUE(fails_with(Unavailable, "cuda",
                         [] { Group::threads(std::array{Device{DeviceKind::Cuda, 99}}); }));
}

}  // namespace
}  // namespace treefold::test
