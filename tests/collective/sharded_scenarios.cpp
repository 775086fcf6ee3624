#include <algorithm>
#include <cmath>
#include <random>

#include "collective/scenarios.hpp"
#include "reference/reference.hpp"
#include "support/compare.hpp"
#include "support/tensors.hpp"
#include "treefold/reduce.hpp"

namespace treefold::test {
namespace {

using enum Reduction;
using enum DType;

/// Cuts an axis at places that `seed` picks alike on every rank, and compares with the whole.
void expect_unsharded(Group& group, Reduction op, const TensorView& x, int axis,
                      const ReduceOptions& options, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<std::int64_t> cuts{0, x.shape[axis]};
  while (std::ssize(cuts) <= group.size()) {
    cuts.push_back(random() % 4 == 0 ? cuts.back() : random() % (x.shape[axis] + 1));
  }
  std::ranges::sort(cuts);
  const auto shard = [&](const TensorView& view) {
    return view.slice(axis, cuts[group.rank()], cuts[group.rank() + 1] - cuts[group.rank()]);
  };
  ReduceOptions own = options;
  if (own.where) own.where = shard(*own.where);
  if (own.other) own.other = shard(*own.other);
  SCOPED_TRACE(testing::Message() << to_string(op) << " of " << to_string(x.dtype)
                                  << to_string(x.shape) << " cut at "
                                  << testing::PrintToString(cuts));
  const std::vector<Tensor> expected = reference::reduce(op, x, options);
  EXPECT_TRUE(same_bits(expected, group.reduce_sharded(op, place(shard(x), group.device()), own)));
  if (has_gpu(group) || group.size() > 4) return;

  // Dense shards take another way, if they are small.
  std::vector<Tensor> dense;
  for (std::optional<TensorView>* tensor : {&own.where, &own.other}) {
    if (*tensor) *tensor = dense.emplace_back(copy_to(**tensor, {}));
  }
  EXPECT_TRUE(same_bits(expected, group.reduce_sharded(op, copy_to(shard(x), {}), own)));
}

void equals_the_unsharded_call(Group& group) {
  unsigned seed = 0;
  for (const Reduction op :
       {Sum, Mean, Prod, Var, VarMean, Norm, Min, Max, ArgMin, ArgMax, MaxWithIndex, LogSumExp}) {
    if (has_gpu(group) && op != VarMean && op != ArgMax) continue;
    const Tensor rows = random_tensor({Float32, {3, 157}}, ++seed, telling_values(op));
    expect_unsharded(group, op, rows, 1, {.axes = 1}, seed);
    if (has_gpu(group)) continue;
    const Tensor box = random_tensor({BFloat16, {11, 2, 3}}, ++seed, telling_values(op));
    expect_unsharded(group, op, box, 0, {.axes = {0, 2}, .keepdims = true}, seed);
    const Tensor where = random_tensor({Bool, {3, 157}}, ++seed, Values::Sparse, 100);
    expect_unsharded(group, op, rows, 1, {.axes = 1, .where = where}, seed);
  }
}

void takes_a_sharded_vocabulary(Group& group) {
  const Tensor logits = random_tensor({BFloat16, {6, 203}}, 1, Values::Moderate);
  const Tensor ids = vector_of(Int64, {0, 202, 77, 128, 203, -1});
  expect_unsharded(group, LogProb, logits, 1, {.ids = ids}, 2);
  expect_unsharded(group, CrossEntropy, logits, 1, {.ids = ids, .temperature = 2}, 2);
  if (!has_gpu(group)) expect_unsharded(group, Dot, logits, 1, {.other = logits}, 3);
}

// In the second call, rank 0 has a stored winner while the others must still tune.
void takes_warm_and_cold_caches(Group& group) {
  const Tensor x = random_tensor({Float32, {2, 64 * group.size()}}, 4);
  for (const bool all_tune : {false, true}) {
    const bool tunes = group.rank() == 0 || all_tune;
    expect_unsharded(group, Sum, x, 1, {.axes = 1, .tune = tunes ? TuneMode::On : TuneMode::Off},
                     5);
  }
}

/// The shard of rank r is `shards[r]`, or empty if there is none.
Number sharded(Group& group, Reduction op, DType type, std::vector<std::vector<Number>> shards) {
  shards.resize(group.size());
  const Tensor shard = place(vector_of(type, shards[group.rank()]), group.device());
  return read_numbers(copy_to(group.reduce_sharded(op, shard)[0], {}))[0];
}

void takes_empty_shards(Group& group) {
  EXPECT_EQ(sharded(group, Prod, Float32, {}), 1);
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "no elements",
                         [&] { sharded(group, Max, Float32, {}); }));
  if (group.size() == 1) return;
  EXPECT_EQ(sharded(group, Sum, Float32, {{}, {2, 3}}), 5);
  EXPECT_EQ(sharded(group, Mean, Float32, {{}, {2, 3}}), 2.5);
  EXPECT_EQ(sharded(group, ArgMax, Float32, {{}, {2, 3}}), 1);
  EXPECT_EQ(sharded(group, Sum, BFloat16, {{256, 1}, {-256}}), 1);
}

// Only the last rank's shard shows that the row needs scaling.
void holds_near_the_limits_of_floats(Group& group) {
  const auto with_last = [&](Reduction op, Number first, Number last) {
    std::vector<std::vector<Number>> shards(group.size());
    shards.front().push_back(first);
    shards.back().push_back(last);
    return sharded(group, op, Float32, shards);
  };
  EXPECT_EQ(with_last(Norm, 0, 0x1p-100), 0x1p-100);
  EXPECT_EQ(with_last(Norm, 1, 0x1p100), 0x1p100);
  EXPECT_EQ(with_last(Mean, 0x1p127, 0x1p127), 0x1p127);
  EXPECT_EQ(with_last(Std, 0, 0x1p100), 0x1p99);
}

void refuses_indices_that_outgrow_their_type(Group& group) {
  if (group.size() == 1) return;
  const Tensor shard = place(random_tensor({Float32, {100}}, 1), group.device());
  EXPECT_TRUE(fails_with(ErrorKind::InvalidType, "int8",
                         [&] { group.reduce_sharded(ArgMax, shard, {.dtype = Int8}); }));
}

void refuses_other_cuts(Group& group) {
  const bool is_odd = group.rank() == 1;
  const Tensor x = poisoned({Float32, {2, is_odd ? 4 : 3}}, group.device());
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "from pieces",
                         [&] { group.reduce_sharded(Softmax, x); }));
  if (group.size() == 1) return;
  EXPECT_TRUE(fails_with(ErrorKind::Mismatch, "outermost reduced axis",
                         [&] { group.reduce_sharded(Sum, x); }));
  EXPECT_TRUE(fails_with(ErrorKind::Mismatch, "on correction", [&] {
    group.reduce_sharded(Var, x, {.axes = 1, .correction = is_odd ? 1.0 : 0.0});
  }));
  const Tensor ids = vector_of(Int64, {0, is_odd ? 2.0 : 1.0});
  EXPECT_TRUE(fails_with(ErrorKind::Mismatch, "on ids",
                         [&] { group.reduce_sharded(LogProb, x, {.ids = ids}); }));
  EXPECT_EQ(sharded(group, Sum, Float32, {{1}, {2}}), 3);
}

// The same call again, but for the lengths of the other ranks' shards. These are small enough to
// travel whole, unless rank 0 has a long one or the elements lie apart.
void follows_the_lengths_of_the_others(Group& group) {
  const Tensor values = random_tensor({Float32, {6000 + 10 * group.size()}}, 6);
  for (const std::int64_t step : {1, 2}) {
    for (const std::int64_t head : {35, 12, 3000, 35}) {
      const TensorView x = values.view().slice(0, 0, head + 5 * group.size(), step);
      const std::int64_t first = group.rank() == 0 ? 0 : head + 5 * group.rank();
      const TensorView own = x.slice(0, first, head + 5 * (group.rank() + 1) - first);
      EXPECT_TRUE(same_bits(reference::reduce(Sum, x), group.reduce_sharded(Sum, own)));
    }
  }
}

// The states of 2000 rows outgrow a block of shared memory.
void takes_many_rows(Group& group) {
  const Tensor x = random_tensor({Float64, {2000, 23}}, 7);
  expect_unsharded(group, VarMean, x, 1, {.axes = 1}, 8);
  const TensorView cells =
      x.view().slice(1, group.rank(), (22 - group.rank()) / group.size() + 1, group.size());
  EXPECT_TRUE(same_bits(sum(x, {.axes = 1, .exact = true}),
                        group.reduce_sharded(Sum, cells, {.axes = 1, .exact = true})[0]));
}

// Rank 0 has a block of a grid, rank 1 nothing, and the last rank the rest as a list of cells.
void sums_any_decomposition_exactly(Group& group) {
  const Tensor grid = random_tensor({Float32, {2, 6, 5}}, 9, Values::Spiky);
  const bool is_last = group.rank() == group.size() - 1;
  const TensorView cells = grid.view().reshape({2, 30});
  const TensorView own = is_last
                             ? cells.slice(1, group.size() > 1 ? 10 : 0, group.size() > 1 ? 20 : 30)
                             : grid.view().slice(1, 0, group.rank() == 0 ? 2 : 0);
  const ReduceOptions options{.axes = is_last ? Axes{1} : Axes{1, 2}, .exact = true};
  EXPECT_TRUE(same_bits(mean(cells, {.axes = 1, .exact = true}),
                        group.reduce_sharded(Mean, place(own, group.device()), options)[0]));
}

void adds_up_exact_sums(Group& group) {
  std::vector<ExactSum> sums(3);
  sums[0].add(group.rank() == 0 ? 1 : 0);
  sums[0].add_product(0x1p-600, 0x1p-600);
  sums[0].add(group.rank() == group.size() - 1 ? 0x1p-53 : 0);
  sums[1].add(-0x1p1023);
  group.all_reduce(sums);
  EXPECT_EQ(sums[0].sum(), 1 + 0x1p-52);
  EXPECT_EQ(sums[1].mean(), -0x1p1023);
  EXPECT_EQ(sums[1].count(), group.size());
  EXPECT_TRUE(std::isnan(sums[2].mean()));
  if (group.size() == 1) return;
  EXPECT_TRUE(fails_with(ErrorKind::Mismatch, "on size",
                         [&] { group.all_reduce(std::span(sums).first(group.rank() % 2 * 2)); }));
  EXPECT_EQ(sums[1].count(), group.size());
}

// Each rank has made its own call before, in agreement, so none has a reason to look twice.
void refuses_exact_calls_that_differ(Group& group) {
  if (group.size() == 1) return;
  const Tensor x = random_tensor({Float32, {3, 3}}, 10);
  const ReduceOptions usual{.axes = 1, .exact = true};
  const auto disagrees = [&](std::string_view words, const TensorView& odd_shard,
                             const ReduceOptions& odd) {
    group.reduce_sharded(Sum, x, usual);
    group.reduce_sharded(Sum, odd_shard, odd);
    return fails_with(ErrorKind::Mismatch, words, [&] {
      const bool is_odd = group.rank() == 1;
      group.reduce_sharded(Sum, is_odd ? odd_shard : x.view(), is_odd ? odd : usual);
    });
  };
  EXPECT_TRUE(disagrees("on exact", x, {.axes = 1}));
  EXPECT_TRUE(disagrees("on axes", x, {.axes = 0, .exact = true}));
  EXPECT_TRUE(disagrees("on dtype", x, {.axes = 1, .dtype = Float64, .exact = true}));
  EXPECT_TRUE(disagrees("on the shape of the result", x.view().slice(0, 0, 2), usual));
  EXPECT_TRUE(disagrees("on the shape of the result", x.view().slice(0, 0, 0), usual));
}

}  // namespace

void check_reduce_sharded(Group& group) {
  equals_the_unsharded_call(group);
  takes_a_sharded_vocabulary(group);
  if (!has_gpu(group) && group.size() <= 3) takes_warm_and_cold_caches(group);
  takes_empty_shards(group);
  holds_near_the_limits_of_floats(group);
  refuses_indices_that_outgrow_their_type(group);
  refuses_other_cuts(group);
  sums_any_decomposition_exactly(group);
  adds_up_exact_sums(group);
  if (has_gpu(group) || group.size() > 4) return;
  follows_the_lengths_of_the_others(group);
  if (group.size() <= 3) takes_many_rows(group);
  refuses_exact_calls_that_differ(group);
}

}  // namespace treefold::test
