#include "graph/split.hpp"

#include <utility>

namespace treefold::graph {
namespace {

using Fields = std::vector<Value>;

std::vector<Value> folds_of(const Graph& graph, int round) {
  std::vector<Value> folds = graph.folds();
  std::erase_if(folds, [&](Value fold) { return graph[fold].round != round; });
  return folds;
}

/// Builds a graph from parts of another.
class Extractor {
 public:
  explicit Extractor(const Graph& source) : source_(source), copies_(source.size(), no_value) {}

  /// Takes over the source's inputs, and says what its `Position` and `Length` mean here.
  void take_inputs(std::int64_t first_position, std::int64_t length) {
    for (Value value = 0; value < source_.size(); ++value) {
      const Node& node = source_[value];
      if (node.op == Op::Input) copies_[value] = graph_.input(node.type, node.scope);
      if (node.op == Op::Length && length >= 0) copies_[value] = integer(length);
      if (node.op == Op::Position && first_position != 0) {
        const Value position = graph_.position();
        copies_[value] = graph_.map(Op::Add, position, integer(first_position));
      }
    }
  }

  /// Reads the finished states of rounds 1 to `last` from further inputs.
  void take_finished_states(int last) {
    for (int round = 1; round <= last; ++round) {
      for (const Value fold : folds_of(source_, round)) {
        replace_fold(fold, fields_from_inputs(fold, Scope::Row));
      }
    }
  }

  /// Adds inputs for the states of pieces, folds them, and returns the state list.
  std::vector<Value> merge(int round) {
    return refold(round, [&](Value fold) { return fields_from_inputs(fold, Scope::Element); });
  }

  /// Copies a round's folds, and returns the state list.
  std::vector<Value> fold(int round) {
    return refold(round, [&](Value fold) {
      return fields(fold, [&](int i, DType) { return copy(source_[fold].args[i]); });
    });
  }

  void replace_folds_by_identities() {
    for (const Value fold : source_.folds()) {
      const auto bits = numerics::identity(source_[fold].combiner(), source_[fold].type);
      const auto identity = [&](int i, DType type) { return graph_.constant_bits(type, bits[i]); };
      replace_fold(fold, fields(fold, identity));
    }
  }

  void copy_output(const Graph::Output& output) { graph_.output(copy(output.value), output.scope); }

  void copy_outputs(Scope scope) {
    for (const Graph::Output& output : source_.outputs()) {
      if (output.scope == scope) copy_output(output);
    }
    if (const auto& alarm = source_.alarm(); alarm && scope == Scope::Row) {
      graph_.set_alarm({copy(alarm->condition), alarm->flag});
    }
  }

  Graph finish(std::span<const Value> further_outputs = {}) {
    for (const Value value : further_outputs) graph_.output(value);
    return graph_.pruned();
  }

 private:
  Value integer(std::int64_t value) { return graph_.constant_bits(DType::Int64, value); }
  Value copy(Value value) { return graph_.import(source_, value, copies_); }

  template <typename Make>
  Fields fields(Value fold, Make make) {
    const Node& node = source_[fold];
    Fields values;
    for (int i = 0; i < numerics::field_count(node.combiner()); ++i) {
      values.push_back(make(i, numerics::field_type(node.combiner(), node.type, i)));
    }
    return values;
  }

  Fields fields_from_inputs(Value fold, Scope scope) {
    return fields(fold, [&](int, DType type) { return graph_.input(type, scope); });
  }

  /// Makes readers of a source fold read `values`.
  void replace_fold(Value fold, const Fields& values) {
    for (Value value = fold; value < source_.size(); ++value) {
      const Node& node = source_[value];
      if (node.op == Op::Field && node.args[0] == fold) copies_[value] = values[node.immediate];
    }
  }

  /// Remakes each fold of a round over the fields `leaves(fold)`, and returns the state list.
  template <typename Leaves>
  std::vector<Value> refold(int round, Leaves leaves) {
    std::vector<Value> states;
    for (const Value fold : folds_of(source_, round)) {
      const Fields result = graph_.fold(source_[fold].combiner(), leaves(fold));
      replace_fold(fold, result);
      states.insert(states.end(), result.begin(), result.end());
    }
    return states;
  }

  const Graph& source_;
  Graph graph_;
  std::vector<Value> copies_;
};

}  // namespace

std::vector<DType> state_types(const Graph& graph, int round) {
  std::vector<DType> types;
  for (const Value fold : folds_of(graph, round)) {
    for (const Value field : graph[fold].args) {
      if (field != no_value) types.push_back(graph[field].type);
    }
  }
  return types;
}

Graph graph_for_piece(const Graph& graph, int round, std::int64_t first_position,
                      std::int64_t length) {
  Extractor part(graph);
  part.take_inputs(first_position, length);
  part.take_finished_states(round - 1);
  return part.finish(part.fold(round));
}

Graph graph_for_merge(const Graph& graph, int round) {
  Extractor part(graph);
  return part.finish(part.merge(round));
}

Graph graph_for_finish(const Graph& graph, Scope scope, std::int64_t length) {
  Extractor part(graph);
  part.take_inputs(0, length);
  part.take_finished_states(graph.rounds());
  part.copy_outputs(scope);
  return part.finish();
}

Graph graph_for_merge_and_finish(const Graph& graph, std::int64_t length) {
  Extractor part(graph);
  part.take_inputs(0, length);
  part.take_finished_states(graph.rounds() - 1);
  const std::vector<Value> states = part.merge(graph.rounds());
  part.copy_outputs(Scope::Row);
  return keeps_last_states(graph) ? part.finish(states) : part.finish();
}

Graph graph_after(const Graph& graph, int round, std::span<const Graph::Output> outputs) {
  Extractor part(graph);
  part.take_inputs(0, -1);
  part.take_finished_states(round);
  for (const Graph::Output& output : outputs) part.copy_output(output);
  return part.finish();
}

Graph without_positions(const Graph& graph) {
  Extractor part(graph);
  part.take_inputs(0, 0);
  part.replace_folds_by_identities();
  part.copy_outputs(Scope::Row);
  return part.finish();
}

}  // namespace treefold::graph
