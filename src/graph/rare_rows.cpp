#include "graph/rare_rows.hpp"

#include <algorithm>

#include "graph/split.hpp"
#include "numerics/types.hpp"

namespace treefold::graph {
namespace {

/// Whether a node gives its first argument back, when its second is this constant. A scale that is
/// usually 1, and a shift that is usually 0, leave such nodes behind.
bool changes_nothing(const Node& node, const Node& second) {
  if (second.op != Op::Constant) return false;
  return (node.op == Op::Mul && second.immediate == numerics::bits_of(node.type, 1)) ||
         (node.op == Op::Sub && second.immediate == 0);
}

bool has_rare_select(const Graph& graph) {
  for (Value value = 0; value < graph.size(); ++value) {
    if (graph[value].is_rare_select()) return true;
  }
  return false;
}

}  // namespace

std::optional<Graph> usual_graph(const Graph& full) {
  if (full.rounds() == 0 || !has_rare_select(full)) return std::nullopt;
  Graph usual;
  std::vector<Value> copies = usual.copy_inputs(full);
  std::vector<Value> conditions;
  for (Value value = 0; value < full.size(); ++value) {
    const Node& node = full[value];
    const Value first = node.args[0];
    const Value second = node.args[1];
    if (node.is_rare_select()) {
      if (std::ranges::count(conditions, copies[first]) == 0) conditions.push_back(copies[first]);
      copies[value] = copies[node.args[2]];
    } else if (second != no_value && changes_nothing(node, usual[copies[second]])) {
      copies[value] = copies[first];
    } else {
      usual.import(full, value, copies);
    }
  }
  for (const Graph::Output& output : full.outputs())
    usual.output(copies[output.value], output.scope);
  Value alarm = conditions[0];
  for (const Value condition : std::span(conditions).subspan(1)) {
    alarm = usual.map(Op::Max, alarm, condition);
  }
  usual.output(alarm);
  usual = usual.pruned();
  if (usual.folds().size() >= full.folds().size()) return std::nullopt;
  return usual;
}

std::optional<FoldTask> usual_task(const FoldTask& full) {
  const std::optional<Graph> source = usual_graph(full.graph);
  if (!source) return std::nullopt;
  FoldTask task{.layout = full.layout};
  std::vector<Value> copies = task.graph.copy_inputs(*source);
  for (Value value = 0; value < source->size(); ++value) task.graph.import(*source, value, copies);
  for (const Graph::Output& output : source->outputs().first(full.graph.outputs().size())) {
    task.graph.output(copies[output.value], output.scope);
  }
  task.graph.set_alarm({copies[source->outputs().back().value]});
  return task;
}

GraphWithRetry with_retry(const Graph& usual, const Graph& full, int first_round, bool one_by_one) {
  GraphWithRetry both{usual, {}};
  Graph& graph = both.graph;
  std::vector<Value> copies(full.size(), no_value);
  for (std::size_t i = 0; i < full.inputs().size(); ++i)
    copies[full.inputs()[i]] = usual.inputs()[i];
  graph.postpone_folds_to(first_round);
  for (Value value = 0; value < full.size(); ++value) {
    const Value copy = graph.import(full, value, copies);
    const bool is_new_fold = copy >= usual.size() && graph[copy].op == Op::Fold;
    if (one_by_one && is_new_fold && numerics::field_count(graph[copy].combiner()) > 1) {
      graph.postpone_folds_to(graph.rounds() + 1);
    }
  }
  for (const Graph::Output& output : full.outputs())
    both.full_outputs.push_back(copies[output.value]);
  return both;
}

Graph retry_graph(const Graph& usual, const Graph& full) {
  const auto [both, outputs] = with_retry(usual, full, usual.rounds() + 1, /*one_by_one=*/false);
  std::vector<Graph::Output> wanted;
  for (std::size_t i = 0; i < outputs.size(); ++i)
    wanted.push_back({outputs[i], full.outputs()[i].scope});
  return graph_after(both, usual.rounds(), wanted);
}

}  // namespace treefold::graph
