// The backward pass of `reduce_sharded`. The ranks fold the values per row of the op's gradient
// together, as they would its results, and each then finishes its own elements.
#include "collective/algorithms.hpp"
#include "ops/backward_pass.hpp"
#include "ops/formula_gradient.hpp"
#include "runtime/transfer.hpp"

namespace treefold::collective {
namespace {

/// Stores the part's one value, with positions and lengths that are those of the whole rows.
graph::Graph placed_in(const WholeRows& whole, const ops::PartOfGraph& part, DType type) {
  graph::Graph graph;
  std::vector<graph::Value> copies = graph.copy_inputs(part.graph);
  for (graph::Value value = 0; value < part.graph.size(); ++value) {
    const graph::Op op = part.graph[value].op;
    if (op == graph::Op::Length) copies[value] = graph.constant_bits(DType::Int64, whole.length);
    if (op != graph::Op::Position) continue;
    const graph::Value first = graph.constant_bits(DType::Int64, whole.own_first);
    copies[value] = graph.map(graph::Op::Add, graph.position(), first);
  }
  graph.output(graph.cast(graph.import(part.graph, part.values[0], copies), type),
               graph::Scope::Element);
  return graph;
}

/// `piece` is bound to `checked`, whose call becomes that of the formula's folds.
Tensor gradient_of_shard(Exchange& exchange, runtime::Shard& checked, runtime::BoundShard& piece,
                         const ops::GradientGraph& formula, const TensorSpec& spec) {
  ops::Call& call = checked.call;
  std::vector<graph::Value> folded = ops::row_values_behind(formula.graph, formula.roots());
  std::erase_if(folded, [&](graph::Value value) { return formula.graph[value].round == 0; });
  call.graph = formula.graph;
  for (const graph::Value value : folded) call.graph.output(value);
  call.graph = call.graph.pruned();
  piece.inputs = formula.inputs;
  const WholeRows whole = fold_whole_rows(exchange, piece);
  exchange.finish();

  Tensor gradient = Tensor::empty(spec, piece.execution.device, exchange.stream());
  if (spec.bytes() == 0) return gradient;
  std::map<graph::Value, TensorView> known = formula.known_inputs();
  const Dims rows = reduced_shape(call.shape, call.reduced, /*keepdims=*/true);
  for (std::size_t i = 0; i < folded.size(); ++i) {
    known[folded[i]] = whole.outputs[i].view().reshape(rows);
  }
  ops::PartOfGraph part = ops::part_of(formula.graph, formula.roots(), known);
  part.inputs.push_back(gradient);
  runtime::run_graph(placed_in(whole, part, spec.dtype), call.shape, call.reduced, part.inputs,
                     piece.execution);
  return gradient;
}

}  // namespace

std::vector<Tensor> sharded_gradients(Exchange& exchange, Reduction op, const TensorView& shard,
                                      ReduceOptions options, const Backward& backward) {
  exchange.header().op = op;
  exchange.header().type = shard.dtype;
  options.exact = false;  // It changes no gradient.
  // The gradients of sums and of products of two tensors need nothing of the other ranks. Every
  // other op has one float tensor, and `gradients` has the words for a wish for anything else.
  const bool is_of_shard = backward.wrt.size() == 1 && backward.wrt[0] == "x";
  if (op == Reduction::Sum || options.other || !is_of_shard || !is_float(shard.dtype)) {
    std::vector<Tensor> local = gradients(op, shard, options, backward);
    exchange.finish();
    return local;
  }

  runtime::Shard checked = runtime::check_shard(op, shard, options);
  ops::check_incoming(backward, checked.call.results);
  runtime::BoundShard piece(checked, shard, options);
  Backward there{.incoming = backward.incoming};
  for (std::optional<TensorView>& view : there.incoming) {
    if (!view) continue;
    view =
        piece.copies.emplace_back(runtime::bring_to(*view, piece.execution.device, options.stream));
  }
  checked.call.inputs = piece.inputs;
  const ops::GradientGraph formula = ops::gradient_graph(checked.call, options, there);
  const Tensor gradient = gradient_of_shard(exchange, checked, piece, formula, shard.spec());
  return {gradient.device() == shard.device ? gradient
                                            : copy_to(gradient, shard.device, options.stream)};
}

}  // namespace treefold::collective
