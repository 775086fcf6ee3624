#include "runtime/partial/state_graph.hpp"

#include "runtime/partial/shard.hpp"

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

  // No shift is NaN, so this changes no element. Reading the shift puts the fold in the second
  // round.
  const Term lowest = logits.like(-ops::infinity);
  const Term maximum = fold(graph::Combiner::Max, max(logits, min(shift, lowest)));
  const Term otherwise = select(equal(maximum, lowest), lowest, lowest.like(ops::nan));
  graph.output(select(equal(maximum, shift), result, otherwise.as(result.type())).value());
  return graph;
}

}  // namespace

graph::Graph state_graph(const PartialHeader& header) {
  const graph::Graph own =
      check_shard(header.op(), shape_only(header.type(), header.shape(1)), header.options())
          .call.graph;
  return header.op() == Reduction::LogSumExp ? with_checked_shift(own) : own;
}

}  // namespace treefold::runtime
