#include "treefold/partial.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "reference/reference.hpp"
#include "runtime/partial/partial_fold.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "support/tensors.hpp"
#include "treefold/reduce.hpp"

namespace treefold::test {
namespace {

using enum Reduction;
using enum DType;

constexpr std::array one_pass_ops{Sum,    Prod, Mean, Min,          Max,         AbsMax, ArgMin,
                                  ArgMax, Any,  All,  CountNonzero, Var,         Std,    VarMean,
                                  MinMax, Norm, Dot,  MinWithIndex, MaxWithIndex};

/// The states of the pieces between neighbouring `cuts` of one axis.
std::vector<Partial> states_of(Reduction op, const TensorView& x, int axis,
                               const std::vector<std::int64_t>& cuts,
                               const ReduceOptions& options = {},
                               const std::optional<TensorView>& shift = {}) {
  std::vector<Partial> states;
  for (std::size_t i = 0; i + 1 < cuts.size(); ++i) {
    const auto piece = [&](const TensorView& view) {
      return view.slice(axis, cuts[i], cuts[i + 1] - cuts[i]);
    };
    ReduceOptions own = options;
    if (own.where) own.where = piece(*own.where);
    if (own.other) own.other = piece(*own.other);
    states.push_back(partial(op, piece(x), cuts[i], own, shift));
  }
  return states;
}

/// Cuts at random, merges in a random order, and compares with the reference on the whole.
void expect_whole(Reduction op, const TensorView& x, int axis, ReduceOptions options,
                  std::mt19937& random) {
  const Tensor other = random_tensor(x.spec(), 99);
  if (op == Dot) options.other = other;
  std::vector<std::int64_t> cuts{0, x.shape[axis]};
  for (int i = 0; i < 5; ++i) cuts.push_back(std::int64_t{1} * random() % (x.shape[axis] + 1));
  std::ranges::sort(cuts);
  std::optional<Tensor> shift;
  if (op == LogSumExp) shift = max(x, options);

  std::vector<Partial> states = states_of(op, x, axis, cuts, options, shift);
  std::ranges::shuffle(states, random);
  EXPECT_TRUE(same_bits(reference::reduce(op, x, options), merge(states).finalize(x.shape[axis])))
      << to_string(op) << " of " << to_string(x.dtype) << to_string(x.shape) << " cut at "
      << testing::PrintToString(cuts);
}

TEST(Partial, GivesTheBitsOfTheWholeForEveryOpAndType) {
  std::mt19937 random(1);
  for (const DType type : {Float32, Float64, BFloat16, Float8E4M3FN, Int8, UInt64, Bool}) {
    for (const Reduction op : one_pass_ops) {
      const Tensor x = random_tensor({type, {3, 211}}, random(), telling_values(op));
      expect_whole(op, x, 1, {.axes = 1}, random);
    }
  }
}

TEST(Partial, CutsTheOutermostOfSeveralAxes) {
  std::mt19937 random(2);
  for (const Reduction op : {Sum, Var, ArgMax, Max, LogSumExp}) {
    const Tensor x = random_tensor({Float32, {2, 13, 3, 7}}, random(), telling_values(op));
    expect_whole(op, x, 1, {.axes = {3, 1}, .keepdims = true}, random);
    expect_whole(op, x, 0, {}, random);
    expect_whole(op, x.view().permute({1, 3, 0, 2}), 0, {.axes = 0}, random);
  }
}

TEST(Partial, HeedsMasksAndOptions) {
  std::mt19937 random(3);
  const Tensor x = random_tensor({Float32, {40, 21}}, 4, Values::Special);
  const Tensor where = random_tensor({Bool, {40, 21}}, 5, Values::Sparse);
  for (const Reduction op : {Sum, Mean, Var, Min, ArgMin, MaxWithIndex, Norm, LogSumExp}) {
    expect_whole(op, x, 1, {.axes = 1, .where = where}, random);
    expect_whole(op, x, 1, {.axes = 1, .skip_nan = true}, random);
  }
  expect_whole(Std, x, 0, {.axes = 0, .accumulate = Float64, .correction = 1}, random);
  expect_whole(Norm, x, 0, {.axes = 0, .dtype = Float16, .ord = 1}, random);
}

TEST(Partial, RunsOnEveryDevice) {
  const Tensor x = random_tensor({BFloat16, {3, 28}}, 6, Values::Moderate);
  for (const Device device : test_devices()) {
    for (const Reduction op : {VarMean, ArgMax}) {
      std::vector<Partial> states = states_of(op, place(x, device), 1, {0, 12}, {.axes = 1});
      states.push_back(partial(op, x.view().slice(1, 12, 16), 12, {.axes = 1}));
      const std::vector<Tensor> results = merge(states).finalize();
      EXPECT_EQ(results[0].device(), device);
      EXPECT_TRUE(same_bits(reference::reduce(op, x, {.axes = 1}), results)) << name_of(device);
      EXPECT_EQ(states[0].to_bytes(), states_of(op, x, 1, {0, 12}, {.axes = 1})[0].to_bytes());
    }
  }
}

TEST(Partial, MergesInAnyGrouping) {
  const Tensor x = random_tensor({Float32, {5120}}, 7);
  const auto s = states_of(Sum, x, 0, {0, 640, 1280, 1920, 5119, 5120});
  const Partial whole = merge({merge({s[3], merge({s[1], s[2]})}), s[4], s[0]});
  EXPECT_EQ(whole.to_bytes(), partial(Sum, x, 0).to_bytes());
  EXPECT_TRUE(same_bits(reference::reduce(Sum, x), whole.finalize()));
}

// A few rows are joined by scalar code, and many by a task.
TEST(Partial, HasOneStateHoweverItsSubtreesAreJoined) {
  for (const std::int64_t rows : {9, 300}) {
    const Tensor where = random_tensor({Bool, {rows, 21}}, 11, Values::Ties);
    for (const Reduction op : {Sum, Prod, Std, MinMax, ArgMax}) {
      const Tensor x = random_tensor({Float32, {rows, 21}}, 12, Values::Special);
      const ReduceOptions options{.axes = 1, .where = where};
      EXPECT_EQ(merge(states_of(op, x, 1, {0, 1, 2, 7, 20, 21}, options)).to_bytes(),
                partial(op, x, 0, options).to_bytes())
          << to_string(op) << " of " << rows << " rows";
    }
  }
}

TEST(Partial, TakesEmptyPieces) {
  const Tensor x = vector_of(Float32, {2, 3});
  const auto whole = [&](Reduction op) { return merge(states_of(op, x, 0, {0, 0, 2, 2})); };
  EXPECT_EQ(read_numbers(whole(Mean).finalize()[0])[0], 2.5);
  EXPECT_EQ(read_numbers(whole(ArgMax).finalize()[0])[0], 1);

  const TensorView none = x.view().slice(0, 0, 0);
  EXPECT_TRUE(same_bits(reference::reduce(Sum, none), partial(Sum, none, 0).finalize(0)));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "no elements",
                         [&] { partial(Max, none, 0).finalize(); }));

  const Tensor no_rows = Tensor::empty({Float32, {0, 7}});
  EXPECT_EQ(merge(states_of(Var, no_rows, 1, {0, 3, 7}, {.axes = 1})).finalize()[0].shape(),
            Dims{0});
}

TEST(Partial, RefusesPiecesThatDoNotMakeAWhole) {
  const Tensor x = random_tensor({Float32, {8, 4}}, 8);
  const auto rows = [&](int first, int count, Reduction op = Sum,
                        const ReduceOptions& options = {}) {
    return partial(op, x.view().slice(0, first, count), first, options);
  };
  const auto refuses = [](std::string_view words, const std::function<void()>& call) {
    return fails_with(ErrorKind::Mismatch, words, call);
  };
  EXPECT_TRUE(refuses("gap: no piece covers [3, 5)", [&] { merge({rows(5, 3), rows(0, 3)}); }));
  EXPECT_TRUE(refuses("gap: no piece covers [0, 5)", [&] { rows(5, 3).finalize(); }));
  EXPECT_TRUE(refuses("gap", [&] { merge({rows(0, 3), rows(8, 0)}); }));
  EXPECT_TRUE(refuses("overlap", [&] { merge({rows(0, 4), rows(3, 5)}); }));
  EXPECT_TRUE(refuses("overlap", [&] { merge({rows(0, 4), rows(0, 4)}); }));
  EXPECT_TRUE(refuses("length is 8", [&] { rows(0, 7).finalize(8); }));
  EXPECT_TRUE(refuses("on op", [&] { merge({rows(0, 4), rows(4, 4, Mean)}); }));
  EXPECT_TRUE(refuses("on axes", [&] { merge({rows(0, 4), rows(4, 4, Sum, {.axes = 0})}); }));
  EXPECT_TRUE(refuses("on accumulate",
                      [&] { merge({rows(0, 4), rows(4, 4, Sum, {.accumulate = Float64})}); }));
  EXPECT_TRUE(refuses(
      "on type", [&] { merge({rows(0, 4), partial(Sum, random_tensor({Int32, {4, 4}}, 9), 4)}); }));
  EXPECT_TRUE(refuses("outermost reduced axis", [&] {
    merge({partial(Sum, x.view().slice(1, 0, 1), 0), partial(Sum, x.view().slice(1, 1, 3), 8)});
  }));
}

TEST(Partial, RefusesCallsThatCannotBeCut) {
  const Tensor x = vector_of(Float32, {1, 2});
  const Tensor one = from_numbers({Float32, {}}, {1});
  const Tensor two = from_numbers({Float32, {}}, {2});
  const auto refuses = [](std::string_view words, const std::function<void()>& call) {
    return fails_with(ErrorKind::InvalidArgument, words, call);
  };
  EXPECT_TRUE(refuses("from pieces", [&] { partial(Softmax, x, 0); }));
  EXPECT_TRUE(refuses("from pieces", [&] { partial(TopK, x, 0); }));
  EXPECT_TRUE(refuses("reduce_sharded", [&] { partial(Norm, x, 0, {.ord = 3}); }));
  EXPECT_TRUE(refuses("pass that as shift", [&] { partial(LogSumExp, x, 0); }));
  EXPECT_TRUE(refuses("only logsumexp", [&] { partial(Sum, x, 0, {}, two); }));
  EXPECT_TRUE(refuses("shift has shape [2]", [&] { partial(LogSumExp, x, 0, {}, x); }));
  EXPECT_TRUE(refuses("offset -1", [&] { partial(Sum, x, -1); }));
  EXPECT_TRUE(refuses("out of range", [&] { partial(Sum, x, INT64_MAX); }));
  EXPECT_TRUE(refuses("at least one", [&] { merge({}); }));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidAxis, "none is reduced",
                         [&] { partial(Sum, x, 0, {.axes = Axes::none()}); }));
  EXPECT_TRUE(fails_with(ErrorKind::Mismatch, "on shift", [&] {
    merge({partial(LogSumExp, x, 0, {}, two), partial(LogSumExp, x, 2, {}, one)});
  }));
}

TEST(PartialFold, StreamsAGraphOfManyFoldsInLittleMemory) {
  graph::Graph graph;
  const graph::Value input = graph.input(Float32);
  graph.output(graph.fold(graph::Combiner::Add, input));
  graph.output(graph.fold(graph::Combiner::Max, input));
  graph.output(graph.fold(graph::Combiner::Max, graph.position()));

  const Tensor x = random_tensor({Float32, {3, 333}}, 10);
  const runtime::FoldRound round(graph, x.shape(), every_axis(2), 1);
  runtime::PartialFold fold(round, {});
  for (std::int64_t first = 0; first < 999; first += 37) {
    fold.append(x.shape(), std::span(&x.view(), 1), graph::Window{first, 37});
    EXPECT_LE(fold.subtrees(), 10);
  }
  const std::vector<Tensor> results = fold.finish();
  EXPECT_TRUE(same_bits(reference::reduce(Sum, x, {.keepdims = true})[0], results[0]));
  EXPECT_TRUE(same_bits(reference::reduce(Max, x, {.keepdims = true})[0], results[1]));
  EXPECT_EQ(read_numbers(results[2])[0], 998);
  EXPECT_EQ(read_numbers(runtime::PartialFold(round, {}).finish()[1])[0], -INFINITY);
}

TEST(PartialIndices, MustFitTheirTypeInTheWholeTensor) {
  const Tensor piece = random_tensor({DType::Float32, {100}}, 1);
  for (const auto& [op, options] :
       {std::pair(Reduction::ArgMax, ReduceOptions{.dtype = DType::Int8}),
        std::pair(Reduction::MinWithIndex, ReduceOptions{.index_dtype = DType::Int8})}) {
    const std::vector states{partial(op, piece, 0, options), partial(op, piece, 100, options)};
    EXPECT_TRUE(fails_with(ErrorKind::InvalidType, "indices up to 199 do not fit int8",
                           [&] { merge(states); }));
  }
}

}  // namespace
}  // namespace treefold::test
