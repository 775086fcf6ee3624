// The methods of `Graph` that only read it, the table of its ops, and its text form.
#include <algorithm>

#include "core/fail.hpp"
#include "graph/graph.hpp"

namespace treefold::graph {

DType Graph::operand_type(int operand) const {
  const int inputs = static_cast<int>(inputs_.size());
  return nodes_[operand < inputs ? inputs_[operand] : outputs_[operand - inputs].value].type;
}

Scope Graph::operand_scope(int operand) const {
  const int inputs = static_cast<int>(inputs_.size());
  return operand < inputs ? nodes_[inputs_[operand]].scope : outputs_[operand - inputs].scope;
}

int Graph::rounds() const {
  int rounds = 0;
  for (const Node& node : nodes_) rounds = std::max(rounds, node.round);
  return rounds;
}

std::vector<Value> Graph::folds() const {
  std::vector<Value> folds;
  for (Value value = 0; value < size(); ++value) {
    if (nodes_[value].op == Op::Fold) folds.push_back(value);
  }
  return folds;
}

bool Graph::is_associative(std::optional<int> round) const {
  return std::ranges::all_of(nodes_, [&](const Node& node) {
    return node.op != Op::Fold || node.round != round.value_or(node.round) ||
           numerics::is_associative(node.combiner(), node.type);
  });
}

bool Graph::has_element_output() const {
  return std::any_of(outputs_.begin(), outputs_.end(),
                     [](const Output& output) { return output.scope == Scope::Element; });
}

std::vector<bool> Graph::needed_by(std::span<const Value> roots, bool through_folds) const {
  std::vector<bool> needed(size());
  for (const Value root : roots) needed[root] = true;
  for (Value value = size() - 1; value >= 0; --value) {
    if (!needed[value] || (nodes_[value].op == Op::Field && !through_folds)) continue;
    for (const Value arg : nodes_[value].args) {
      if (arg != no_value) needed[arg] = true;
    }
  }
  return needed;
}

std::vector<Value> Graph::roots() const {
  std::vector<Value> roots;
  for (const Output& output : outputs_) roots.push_back(output.value);
  if (alarm_) roots.push_back(alarm_->condition);
  return roots;
}

Graph Graph::pruned() const {
  const std::vector<bool> needed = needed_by(roots(), true);

  Graph result;
  std::vector<Value> copies = result.copy_inputs(*this);
  // In their old order, so that the folds that stay keep theirs.
  for (Value value = 0; value < size(); ++value) {
    if (needed[value]) result.import(*this, value, copies);
  }
  for (const Output& output : outputs_) result.output(copies[output.value], output.scope);
  if (alarm_) result.set_alarm({copies[alarm_->condition], alarm_->flag});
  return result;
}

const OpTraits& traits_of(Op op) {
  using enum Takes;
  // In the order of `Op`.
  static constexpr auto table = std::to_array<OpTraits>({
      {"input"},
      {"constant"},
      {"position"},
      {"length"},
      {"cast"},
      {"round_to_odd"},
      {"neg", 1, Numbers},
      {"abs", 1, Numbers},
      {.name = "sqrt", .operands = 1, .takes = Floats, .is_costly = true},
      {.name = "exp", .operands = 1, .takes = Floats, .is_costly = true},
      {.name = "exp_non_positive", .operands = 1, .takes = Floats, .is_costly = true},
      {.name = "log", .operands = 1, .takes = Floats, .is_costly = true},
      {.name = "tanh", .operands = 1, .takes = Floats, .is_costly = true},
      {.name = "sin", .operands = 1, .takes = Floats, .is_costly = true},
      {.name = "cos", .operands = 1, .takes = Floats, .is_costly = true},
      {.name = "erf", .operands = 1, .takes = Floats, .is_costly = true},
      {"not", 1, Bools},
      {"add", 2, Numbers},
      {"sub", 2, Numbers},
      {"mul", 2, Numbers},
      {.name = "div", .operands = 2, .takes = Numbers, .is_costly = true},
      {"min", 2},
      {"max", 2},
      {.name = "equal", .operands = 2, .gives_bool = true},
      {.name = "less", .operands = 2, .gives_bool = true},
      {.name = "less_equal", .operands = 2, .gives_bool = true},
      {.name = "philox", .operands = 2, .takes = Words, .is_costly = true},
      {"shift_right", 2, Words},
      {"select"},
      {"fold"},
      {"field"},
  });
  static_assert(table.size() == static_cast<int>(Op::Field) + 1);
  return table[static_cast<int>(op)];
}

std::string_view to_string(Op op) { return traits_of(op).name; }

std::string to_string(const Graph& graph) {
  const auto each = [](Scope scope) { return scope == Scope::Row ? "row" : "element"; };
  std::string text;
  for (Value value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    text += fmt::format("v{}: {} = {}", value, to_string(node.type), to_string(node.op));
    if (node.op == Op::Input) text += fmt::format(" {} per {}", node.immediate, each(node.scope));
    if (node.op == Op::Constant) text += fmt::format(" {:#x}", node.immediate);
    if (node.op == Op::Fold) text += fmt::format(" {}", numerics::to_string(node.combiner()));
    if (node.is_rare_select()) text += " rarely";
    if (node.op == Op::Field) text += fmt::format(" {} of", node.immediate);
    for (const Value arg : node.args) {
      if (arg != no_value) text += fmt::format(" v{}", arg);
    }
    text += '\n';
  }
  for (const Graph::Output& output : graph.outputs()) {
    text += fmt::format("output v{} per {}\n", output.value, each(output.scope));
  }
  if (graph.alarm()) text += fmt::format("alarm if v{}\n", graph.alarm()->condition);
  return text;
}

}  // namespace treefold::graph
