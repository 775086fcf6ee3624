// The cache of plans, and memory that the caller lends.
#include <gtest/gtest.h>

#include "runtime/plan.hpp"
#include "runtime/plan_cache.hpp"
#include "support/compare.hpp"
#include "support/tensors.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

auto plan_for_length(std::int64_t length) {
  // An empty result compiles nothing, which keeps thousands of plans cheap.
  return runtime::steps_of_call(
      Reduction::Sum, TensorView::contiguous(nullptr, DType::Int32, {0, length}), {.axes = 1});
}

TEST(PlanCache, DropsOnlyThePlanThatWasUsedLeastRecently) {
  runtime::forget_plans();
  constexpr std::int64_t capacity = runtime::PlanCache::capacity;
  const auto first = plan_for_length(1);
  const auto second = plan_for_length(2);
  const auto third = plan_for_length(3);
  for (std::int64_t length = 4; length <= capacity; ++length) plan_for_length(length);
  EXPECT_EQ(plan_for_length(1), first);
  plan_for_length(capacity + 1);
  EXPECT_EQ(plan_for_length(1), first);
  EXPECT_EQ(plan_for_length(3), third);
  EXPECT_NE(plan_for_length(2), second);
}

TEST(Allocator, LendsResultsAndWorkspaceInOneCall) {
  const Tensor x = random_tensor({DType::Float32, {1 << 20}}, 1);
  const ReduceOptions options{.strategy = ReduceStrategy{.shared = true}, .threads = 2};
  std::vector<CallMemory> lent;
  const Allocator allocator = [&](std::span<const TensorSpec> specs, std::size_t bytes) {
    CallMemory memory{.workspace =
                          Tensor::empty({DType::UInt8, {static_cast<std::int64_t>(bytes)}})};
    for (const TensorSpec& spec : specs) memory.results.push_back(poisoned(spec));
    return lent.emplace_back(memory);
  };
  reduce(Reduction::MinMax, x, options, allocator);
  ASSERT_EQ(lent.size(), 1);
  EXPECT_TRUE(same_bits(reduce(Reduction::MinMax, x), lent[0].results));
  EXPECT_EQ(lent[0].workspace.shape()[0], prepare(Reduction::MinMax, x, options).workspace_bytes());
}

TEST(Allocator, ThatLendsTheWrongMemoryIsAnError) {
  const Tensor x = random_tensor({DType::Float32, {4, 8}}, 1);
  const Allocator too_small = [](std::span<const TensorSpec> /*specs*/, std::size_t /*bytes*/) {
    return CallMemory{.results = {Tensor::empty({DType::Float32, {3}})}};
  };
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "the allocator must give",
                         [&] { reduce(Reduction::Sum, x, {.axes = 1}, too_small); }));
}

}  // namespace
}  // namespace treefold::test
