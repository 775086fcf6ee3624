#include "graph/graph.hpp"

#include <gtest/gtest.h>

#include "graph/rare_rows.hpp"
#include "graph/split.hpp"
#include "ops/call.hpp"
#include "reference/reference.hpp"
#include "runtime/prepared_task.hpp"
#include "support/compare.hpp"
#include "support/tensors.hpp"

namespace treefold::test {
namespace {

using enum DType;
using enum Reduction;
using graph::Graph;
using graph::Op;
using graph::Scope;
using graph::Value;

Graph graph_of(Reduction op, const ReduceOptions& options = {}) {
  return ops::check_call(op, lay_out({Float32, {4, 8}}, {}), options).graph.pruned();
}

TEST(Graph, SharesEqualNodesButNotInputs) {
  Graph graph;
  const Value a = graph.input(Float32);
  const Value b = graph.input(Float32);
  EXPECT_NE(a, b);
  EXPECT_EQ(graph.map(Op::Add, a, b), graph.map(Op::Add, a, b));
  EXPECT_NE(graph.map(Op::Sub, a, b), graph.map(Op::Sub, b, a));
  EXPECT_NE(graph.constant(Float32, 0.0), graph.constant(Float32, -0.0));
}

TEST(Graph, RefusesOperandsOfTheWrongType) {
  Graph graph;
  const Value real = graph.input(Float16);
  const Value integer = graph.input(Int8);
  const auto refuses = [](std::string_view words, auto build) {
    return fails_with(ErrorKind::InvalidType, words, build);
  };
  EXPECT_TRUE(refuses("float16 and int8", [&] { graph.map(Op::Add, real, integer); }));
  EXPECT_TRUE(refuses("sqrt", [&] { graph.map(Op::Sqrt, integer); }));
  EXPECT_TRUE(refuses("bool", [&] { graph.select(integer, real, real); }));
  EXPECT_TRUE(refuses("input only", [&] { graph.cast(real, Float8E4M3FN); }));
}

TEST(Graph, PruningKeepsEveryInput) {
  Graph graph;
  const Value unused = graph.input(Float32);
  graph.fold(graph::Combiner::Add, unused);
  graph.output(graph.input(Int32));
  const Graph pruned = graph.pruned();
  EXPECT_EQ(pruned.size(), 2);
  EXPECT_EQ(pruned.operand_type(1), Int32);
  EXPECT_EQ(graph::used_operands(pruned), (std::vector{false, true, true}));
}

TEST(Decompositions, TakeTheFewestPassesOnUsualRows) {
  const auto usual_graph_of = [](Reduction op) {
    return graph::usual_graph(graph_of(op)).value_or(graph_of(op));
  };
  for (const Reduction op : {Sum, Var, VarMean, MinMax, MaxWithIndex, RmsNorm})
    EXPECT_EQ(usual_graph_of(op).rounds(), 1) << to_string(op);
  for (const Reduction op : {LogSumExp, Softmax, LayerNorm})
    EXPECT_EQ(usual_graph_of(op).rounds(), 2) << to_string(op);
  EXPECT_EQ(graph::state_types(usual_graph_of(Var), 1), (std::vector{Float32, Float32, Int64}));
  EXPECT_EQ(graph::state_types(graph_of(Sum, {.accumulate = Float64}), 1), std::vector{Float64});
}

/// Runs a graph along the second axis, with a new tensor of `shape` for each output.
std::vector<Tensor> run(const Graph& graph, const Dims& domain, const std::vector<Tensor>& inputs,
                        const Dims& shape) {
  std::vector<TensorView> operands(inputs.begin(), inputs.end());
  std::vector<Tensor> outputs;
  for (const Graph::Output& output : graph.outputs()) {
    operands.push_back(outputs.emplace_back(poisoned({graph[output.value].type, shape})));
  }
  runtime::run_graph(graph, domain, AxisSet(0b10), operands, {});
  return outputs;
}

/// The states of pieces of 32 positions, one piece per column. `inputs` starts with the tensor.
std::vector<Tensor> fold_pieces(const Graph& graph, int round, std::vector<Tensor> inputs) {
  const TensorView x = inputs[0];
  std::vector<Tensor> states;
  for (const DType type : graph::state_types(graph, round))
    states.push_back(poisoned({type, {x.shape[0], (x.shape[1] + 31) / 32}}));
  for (std::int64_t first = 0; first < x.shape[1]; first += 32) {
    inputs[0] = {nullptr, x.slice(1, first, std::min<std::int64_t>(32, x.shape[1] - first))};
    const Graph of_piece = graph::graph_for_piece(graph, round, first, x.shape[1]);
    const std::vector<Tensor> piece = run(of_piece, inputs[0].shape(), inputs, {x.shape[0], 1});
    for (std::size_t i = 0; i < piece.size(); ++i)
      copy(piece[i], states[i].view().slice(1, first / 32, 1));
  }
  return states;
}

TEST(Split, PiecesGiveTheBitsOfTheWhole) {
  const Tensor x = random_tensor({Float32, {9, 150}}, 1, Values::Special, 150);
  for (const Reduction op : {Mean, VarMean, MinWithIndex, LogSumExp, Softmax, LayerNorm}) {
    const ReduceOptions options{
        .axes = 1, .keepdims = !ops::keeps_shape(op), .skip_nan = op != LayerNorm};
    const Graph graph = ops::check_call(op, x, options).graph.pruned();
    std::vector<Tensor> known{x};
    for (int round = 1; round <= graph.rounds(); ++round) {
      const std::vector<Tensor> pieces = fold_pieces(graph, round, known);
      for (const Tensor& state :
           run(graph::graph_for_merge(graph, round), pieces[0].shape(), pieces, {9, 1}))
        known.push_back(state);
    }
    const Scope scope = graph.outputs()[0].scope;
    const Dims shape = scope == Scope::Row ? Dims{9, 1} : x.shape();
    known[0] = {nullptr, x.view().slice(1, 0, shape[1])};
    EXPECT_TRUE(same_bits(reference::reduce(op, x, options),
                          run(graph::graph_for_finish(graph, scope, 150), shape, known, shape)))
        << to_string(op);
  }
}

}  // namespace
}  // namespace treefold::test
