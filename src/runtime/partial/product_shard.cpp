#include "runtime/partial/product_shard.hpp"

#include <algorithm>

#include "core/fail.hpp"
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
  return {header, a.shape.back(), std::move(call), execution_of(options, a.device)};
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

void append_product(const Shard& piece, PartialFold& fold) {
  const ReduceOptions given = piece.header.options();
  const ops::MatmulArithmetic arithmetic = ops::matmul_arithmetic(piece.header.type(), given);
  const ExecutionOptions& execution = piece.execution;
  ReduceOptions options{.dtype = arithmetic.accumulator,
                        .accumulate = given.accumulate,
                        .block = arithmetic.block,
                        .strategy = execution.strategy,
                        .stream = execution.stream,
                        .threads = execution.threads,
                        .tune = execution.tune};
  const TensorView& a = piece.call.inputs[0];
  const TensorView& b = piece.call.inputs[1];
  std::int64_t done = 0;
  for (const graph::Window blocks : fold.cut({fold.end(), piece.header.positions(piece.length)})) {
    const std::int64_t left = piece.length - done;
    const std::int64_t terms =
        blocks.length > left / arithmetic.block ? left : blocks.length * arithmetic.block;
    const Tensor state = fold.new_block();
    options.out = {fold.fields(state)[0].reshape(piece.call.results[0].shape)};
    matmul(a.slice(-1, done, terms), b.slice(std::max(b.rank() - 2, 0), done, terms), options);
    fold.append({blocks, state});
    done += terms;
  }
}

}  // namespace treefold::runtime
