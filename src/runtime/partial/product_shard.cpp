#include "runtime/partial/product_shard.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "ops/matmul.hpp"
#include "treefold/reduce.hpp"

namespace treefold::runtime {

Shard check_product_shard(const TensorView& a, const ReduceOptions& options) {
  ops::Call call = ops::check_call(Reduction::Matmul, a, options);
  call.shape = {1};
  for (const std::int64_t length : call.results[0].shape) call.shape.push_back(length);
  call.reduced = AxisSet().set(0);

  // Integers add up to the same in any order, so they may be cut anywhere.
  const ops::MatmulArithmetic arithmetic = ops::matmul_arithmetic(a.dtype, options);
  ReduceOptions settled = options;
  settled.axes = 0;
  settled.block = arithmetic.step == graph::MatmulStep::Integer ? 1 : arithmetic.block;
  const PartialHeader header(Reduction::Matmul, a.dtype, call.shape, settled);
  call.graph = product_graph(header);
  return {header, a.shape.back(), std::move(call)};
}

graph::Graph product_graph(const PartialHeader& header) {
  const ReduceOptions options = header.options();
  const ops::MatmulArithmetic arithmetic = ops::matmul_arithmetic(header.type(), options);
  graph::Graph graph;
  graph::Value sum = graph.fold(graph::Combiner::Add, graph.input(arithmetic.accumulator));
  graph.input(header.type());  // The second factor, which the blocks' sums have taken in.
  if (options.bias) {
    const graph::Value bias = graph.input(options.bias->dtype, graph::Scope::Row);
    sum = graph.map(graph::Op::Add, sum, graph.cast(bias, arithmetic.accumulator));
  }
  // Adding +0 settles the sign of a sum that is rounded to zero.
  const graph::Value rounded = graph.widen(graph.cast(sum, arithmetic.result));
  const graph::Value zero = graph.constant(graph[rounded].type, 0);
  graph.output(graph.cast(graph.map(graph::Op::Add, rounded, zero), arithmetic.result));
  return graph;
}

void append_product(const BoundShard& piece, PartialFold& fold) {
  const Shard& shard = piece.shard;
  const ReduceOptions given = shard.header.options();
  const ops::MatmulArithmetic arithmetic = ops::matmul_arithmetic(shard.header.type(), given);
  const ExecutionOptions& execution = piece.execution;
  ReduceOptions options{.dtype = arithmetic.accumulator,
                        .accumulate = given.accumulate,
                        .block = arithmetic.block,
                        .strategy = execution.strategy,
                        .stream = execution.stream,
                        .threads = execution.threads,
                        .tune = execution.tune};
  const TensorView& a = piece.inputs[0];
  const TensorView& b = piece.inputs[1];
  const FoldRound& round = fold.round();
  std::int64_t done = 0;
  const auto multiply = [&](const PieceRange& range, void* state) {
    round.for_each_subtree(range, [&](graph::Window blocks) {
      const std::int64_t left = shard.length - done;
      const std::int64_t terms =
          blocks.length > left / arithmetic.block ? left : blocks.length * arithmetic.block;
      options.out = {round.fields(state, execution.device)[0].reshape(shard.call.results[0].shape)};
      matmul(a.slice(-1, done, terms), b.slice(std::max(b.rank() - 2, 0), done, terms), options);
      state = advance(state, round.block_bytes());
      done += terms;
    });
  };
  fold.append_written(shard.header.positions(shard.length), multiply);
}

}  // namespace treefold::runtime
