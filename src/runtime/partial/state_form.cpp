#include "runtime/partial/state_form.hpp"

#include <algorithm>
#include <limits>

#include "core/fail.hpp"
#include "graph/split.hpp"
#include "runtime/partial/product_shard.hpp"
#include "runtime/plan_cache.hpp"

namespace treefold::runtime {
namespace {

graph::Graph with_checked_shift(const graph::Graph& logsumexp) {
  using ops::Term;
  graph::Graph graph;
  std::vector<graph::Value> copies = graph.copy_inputs(logsumexp);
  for (graph::Value value = 0; value < logsumexp.size(); ++value)
    graph.import(logsumexp, value, copies);
  const graph::Value first_fold = logsumexp.folds()[0];
  const Term logits(graph, copies[logsumexp[first_fold].args[0]]);
  const Term shift = fold(graph::Combiner::Max, logits);
  const Term result(graph, copies[logsumexp.outputs()[0].value]);

  // min(shift, -inf) is -inf, since no shift is NaN, so this is just the maximum of the logits.
  // Reading the shift serves only to put the fold in the second round.
  const Term lowest = logits.like(-ops::infinity);
  const Term maximum = fold(graph::Combiner::Max, max(logits, min(shift, lowest)));
  const Term otherwise = select(equal(maximum, lowest), lowest, lowest.like(ops::nan));
  graph.output(select(equal(maximum, shift), result, otherwise.as(result.type())).value());
  return graph;
}

/// A header that was read from bytes may hold anything, so it is checked as a call.
graph::Graph checked_product_graph(const PartialHeader& header) {
  ReduceOptions options = header.options();
  if (options.bias) {
    fail(ErrorKind::InvalidArgument,
         "partial: a matmul's state holds no bias; use Group::reduce_sharded, or ask for the "
         "accumulator's `dtype` and add the bias to the result");
  }
  const TensorView vector = shape_only(header.type(), {1});
  options.axes = {};
  options.other = vector;
  ops::check_call(Reduction::Matmul, vector, options);
  if (!options.block || header.reduced() != AxisSet().set(0)) {
    fail(ErrorKind::InvalidFormat, "it is not a sum of a matmul's blocks");
  }
  return product_graph(header);
}

StateForm make_form(const PartialHeader& header) {
  graph::Graph graph;
  if (header.op() == Reduction::Matmul) {
    graph = checked_product_graph(header);
  } else {
    const Shard shard =
        check_shard(header.op(), shape_only(header.type(), header.shape(1)), header.options());
    if (shard.exact) return {.header = header, .exact = shard.exact, .types = {DType::UInt32}};
    graph = shard.call.graph;
  }
  if (header.op() == Reduction::LogSumExp) graph = with_checked_shift(graph);
  return {.header = header,
          .round = FoldRound(graph, header.shape(1), header.reduced(), graph.rounds()),
          .types = graph::state_types(graph, graph.rounds())};
}

}  // namespace

PieceRange StateForm::range_of(std::int64_t offset, std::int64_t length) const {
  const std::int64_t limit =
      std::numeric_limits<std::int64_t>::max() / std::max<std::int64_t>(header.positions(1), 1);
  if (offset < 0 || length < 0 || offset > limit - length) {
    fail(ErrorKind::InvalidArgument, "partial: offset {} is out of range for a length of {}",
         offset, length);
  }
  header.check_cut(offset, length);
  return {header.positions(offset), header.positions(length)};
}

std::shared_ptr<const StateForm> form_of(const PartialHeader& header) {
  const auto write_key = [&](PlanKey& key) {
    key.add(PlanOf::StateForm);
    for (const std::byte byte : header.bytes()) key.add(byte);
  };
  return PlanCache::of_this_thread().get(
      write_key, [&] { return std::make_shared<StateForm>(make_form(header)); });
}

}  // namespace treefold::runtime
