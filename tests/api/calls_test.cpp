// What surrounds the arithmetic: named functions, remembered plans, overlap and copies.
#include <gtest/gtest.h>

#include <cmath>
#include <thread>

#include "reference/reference.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "support/tensors.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

using enum DType;
using enum Reduction;

TEST(Calls, AWideIntegerResultWidensTheAccumulator) {
  const Tensor x = vector_of(Float32, {1 << 24, 1});
  for (const DType type : {Int32, Int64, UInt32, UInt64}) {
    EXPECT_TRUE(
        same_bits(vector_of(type, {(1 << 24) + 1}), sum(x, {.keepdims = true, .dtype = type})));
  }
  const Tensor odd = vector_of(Float32, {4097});
  EXPECT_TRUE(same_bits(vector_of(Int64, {4097 * 4097}),
                        dot(odd, odd, {.keepdims = true, .dtype = Int64})));
}

TEST(Calls, NamedFunctionsRunTheirOps) {
  const Tensor x = random_tensor({Float32, {5, 9}}, 1);
  using One = Tensor (*)(const TensorView&, const ReduceOptions&);
  const std::vector<std::pair<Reduction, One>> singles{{Sum, sum},
                                                       {Prod, prod},
                                                       {Mean, mean},
                                                       {Min, min},
                                                       {Max, max},
                                                       {AbsMax, absmax},
                                                       {ArgMin, argmin},
                                                       {ArgMax, argmax},
                                                       {Any, any},
                                                       {All, all},
                                                       {CountNonzero, count_nonzero},
                                                       {Var, var},
                                                       {Std, stddev},
                                                       {Norm, norm},
                                                       {LogSumExp, logsumexp},
                                                       {Softmax, softmax},
                                                       {LogSoftmax, log_softmax},
                                                       {RmsNorm, rms_norm},
                                                       {LayerNorm, layer_norm}};
  for (const auto& [op, function] : singles) {
    EXPECT_TRUE(same_bits(reference::reduce(op, x), {function(x, {})})) << to_string(op);
  }
  const auto expect_pair = [&](Reduction op, const std::pair<Tensor, Tensor>& results,
                               const ReduceOptions& options) {
    EXPECT_TRUE(same_bits(reference::reduce(op, x, options), {results.first, results.second}))
        << to_string(op);
  };
  expect_pair(VarMean, var_mean(x), {});
  expect_pair(MinMax, minmax(x), {});
  expect_pair(MinWithIndex, min_with_index(x), {});
  expect_pair(MaxWithIndex, max_with_index(x), {});
  expect_pair(TopK, topk(x, 3), {.k = 3});
  const Tensor ids = vector_of(UInt8, {0, 8, 2, 9, 4});
  EXPECT_TRUE(same_bits(reference::reduce(LogProb, x, {.ids = ids}), {log_prob(x, ids)}));
  const TensorView row = x.view().slice(0, 2, 1).reshape({9});
  EXPECT_TRUE(same_bits(reference::reduce(Dot, row, {.other = x}), {dot(row, x)}));
}

TEST(Calls, RememberedPlansAreToldApartByEveryOption) {
  const Tensor x = random_tensor({Float32, {16, 16}}, 2, Values::Special);
  const Tensor mask = random_tensor({Bool, {16, 16}}, 3);
  TensorView swapped = x;
  swapped.byte_swapped = true;
  const std::vector<std::pair<Reduction, ReduceOptions>> calls{
      {Var, {}},
      {Var, {.axes = Axes::none()}},
      {Var, {.axes = 0}},
      {Var, {.axes = 1}},
      {Var, {.axes = 1, .keepdims = true}},
      {Var, {.axes = 1, .dtype = Float64}},
      {Var, {.axes = 1, .accumulate = Float64}},
      {Var, {.axes = 1, .skip_nan = true}},
      {Var, {.axes = 1, .where = mask}},
      {Var, {.axes = 1, .where = mask.view().permute({1, 0})}},
      {Var, {.axes = 1, .correction = 1}},
      {Norm, {.axes = 1}},
      {Norm, {.axes = 1, .ord = 1}},
      {TopK, {}},
      {TopK, {.index_dtype = Int32}},
      {TopK, {.k = 2}},
      {TopK, {.largest = false}},
      {LayerNorm, {}},
      {LayerNorm, {.eps = 9}},
      {LayerNorm, {.weight = x}},
      {LayerNorm, {.bias = x}}};
  for (int pass = 0; pass < 2; ++pass) {
    for (const TensorView& view : {x.view(), x.view().permute({1, 0}), swapped}) {
      for (const auto& [op, options] : calls) {
        EXPECT_TRUE(same_bits(reference::reduce(op, view, options), reduce(op, view, options)))
            << to_string(op);
      }
    }
  }
}

TEST(Calls, OnePlanServesManyThreadsAndTensors) {
  const TensorSpec spec{Float32, {3, 100'000}};
  const Plan plan = prepare(Sum, TensorView::contiguous(nullptr, spec.dtype, spec.shape),
                            {.axes = 1, .threads = 3});
  std::vector<std::jthread> threads;
  for (int seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&, seed] {
      const Tensor x = store(random_tensor(spec, seed), {.offset = seed});
      const std::vector<Tensor> expected = reference::reduce(Sum, x, {.axes = 1});
      const Tensor workspace =
          poisoned({UInt8, {static_cast<std::int64_t>(plan.workspace_bytes())}});
      for (int repeat = 0; repeat < 20; ++repeat) {
        const Tensor out = poisoned(plan.results()[0]);
        plan.run({x.data()}, {out.data()}, workspace.data());
        EXPECT_TRUE(same_bits(expected, {out}));
      }
    });
  }
}

TEST(Calls, TwoResultsMayInterleave) {
  const Tensor x = random_tensor({Float32, {6, 40}}, 4);
  const Tensor both = poisoned({Float32, {12}});
  const std::vector<Tensor> results =
      reduce(MinMax, x,
             {.axes = 1, .out = {both.view().slice(0, 0, 6, 2), both.view().slice(0, 1, 6, 2)}});
  EXPECT_TRUE(same_bits(reference::reduce(MinMax, x, {.axes = 1}), results));
  EXPECT_EQ(results[0].data(), both.data());
}

TEST(Calls, AResultMayOverwriteAnyInput) {
  const Tensor x = random_tensor({Float32, {40, 40}}, 5);
  const Tensor weight = random_tensor({Float32, {40, 40}}, 6);
  const std::vector<Tensor> expected = reference::reduce(RmsNorm, x, {.weight = weight});
  const Tensor result = rms_norm(x, {.weight = weight, .out = {weight.view().permute({1, 0})}});
  EXPECT_TRUE(same_bits(expected, {result}));
}

TEST(Calls, ExplainSaysWhatRuns) {
  const Tensor x = random_tensor({Float32, {40, 64}}, 7);
  EXPECT_EQ(prepare(Sum, x, {.axes = 1}).explain().layout_class, "rows");
  const ReduceStrategy unit;
  const Explanation how = prepare(Sum, x, {.axes = 0, .strategy = unit}).explain();
  EXPECT_EQ(how.layout_class, "columns");
  EXPECT_EQ(how.origin, "forced");
  EXPECT_EQ(how.strategy, unit);
  EXPECT_NE(how.source, "");
}

TEST(Copy, KeepsEveryBitBetweenLayoutsAndDevices) {
  for (const Device device : test_devices()) {
    for (const DType type : {Float32, Bool}) {
      const Tensor x = random_tensor({type, {7, 33}}, 8, Values::Special, 2);
      const Tensor odd =
          store(x, {.order = {1, 0}, .steps = {-1, 2}, .offset = 1, .byte_swapped = true});
      const Tensor target = place(store(poisoned(x.view().spec()), {.steps = {2, -1}}), device);
      copy(odd, target);
      EXPECT_TRUE(same_bits(x, target)) << name_of(device);
    }
  }
}

TEST(Copy, ReadsBeforeItOverwrites) {
  const Tensor x = vector_of(Int16, {1, 2, 3, 4, 5});
  copy(x.view().slice(0, 4, 5, -1), x);
  copy(x.view().slice(0, 0, 4), x.view().slice(0, 1, 4));
  EXPECT_TRUE(same_bits(vector_of(Int16, {5, 5, 4, 3, 2}), x));
}

}  // namespace
}  // namespace treefold::test
