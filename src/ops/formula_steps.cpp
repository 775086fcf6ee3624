// Turns a gradient's formula into tasks.
//
// The first task works along the rows of the forward call, and writes the gradient of each tensor
// that has an element for every position. The gradient of one that was broadcast, such as a norm
// layer's weight, is a sum along other axes, and so takes a task of its own. That task cannot fold
// rows, so the first one stores the few values per row that it needs, such as the row's mean.
#include <algorithm>

#include "core/fail.hpp"
#include "ops/backward_pass.hpp"

namespace treefold::ops {
namespace {

using graph::Graph;
using graph::Scope;
using graph::Value;

/// A gradient that is the sum of `terms` along some axes of the domain.
struct Summed {
  Value terms;
  TensorView gradient;  ///< With the rank of the domain.
};

/// The values per row from which `roots` follow with no fold, and no knowledge of the row.
std::vector<Value> row_values_behind(const Graph& graph, std::vector<Value> roots) {
  std::vector<bool> seen(graph.size());
  std::vector<Value> found;
  while (!roots.empty()) {
    const Value value = roots.back();
    roots.pop_back();
    if (value == graph::no_value || seen[value]) continue;
    seen[value] = true;
    const graph::Node& node = graph[value];
    ensure(node.op != graph::Op::Position, "a summed gradient cannot depend on the position");
    if (node.scope == Scope::Row && (node.round > 0 || node.op == graph::Op::Length)) {
      found.push_back(value);
    } else {
      roots.insert(roots.end(), node.args.begin(), node.args.end());
    }
  }
  std::ranges::sort(found);
  return found;
}

AxisSet broadcast_axes(const Dims& shape, const Dims& domain) {
  AxisSet axes;
  for (int axis = 0; axis < domain.size(); ++axis) axes[axis] = shape[axis] != domain[axis];
  return axes;
}

/// `known` are values of `source`, its inputs included, and `views` where they lie.
void add_sums(BackwardPass& pass, const Graph& source, std::span<const Value> known,
              std::vector<TensorView> views, std::span<const Summed> sums) {
  Graph graph;
  std::vector<Value> copies(source.size(), graph::no_value);
  for (const Value value : known) copies[value] = graph.input(source[value].type);
  for (const Summed& sum : sums) {
    const Value total = graph.fold(graph::Combiner::Add, graph.import(source, sum.terms, copies));
    graph.output(graph.cast(total, sum.gradient.dtype));
    views.push_back(sum.gradient);
  }
  const Dims& domain = pass.call().shape;
  pass.add(graph, domain, broadcast_axes(sums[0].gradient.shape, domain), std::move(views));
}

}  // namespace

GradientGraph gradient_graph(const BackwardPass& pass) {
  const Call& call = pass.call();
  GradientGraph made{.inputs = call.inputs};
  Graph& graph = made.graph;
  const Sources sources = add_sources(graph, pass.x().dtype, pass.options());
  const auto add_result_input = [&](const TensorView& view) {
    made.inputs.push_back(view);
    return Term(graph, graph.input(view.dtype, keeps_shape(call.op) ? Scope::Element : Scope::Row));
  };
  Terms incoming;
  for (int i = 0; i < std::ssize(call.results); ++i) {
    const std::optional<TensorView> given = pass.incoming(i);
    incoming.push_back(given ? add_result_input(*given)
                             : Term(graph, graph.constant(DType::Float32, 0)));
  }
  Terms saved;
  for (const TensorView& result : pass.saved()) saved.push_back(add_result_input(result));

  const Decomposer forward(graph, sources, pass.options(),
                           reduced_length(call.shape, call.reduced));
  const Differentiator op(forward, incoming, saved);
  for (const auto& [name, term] : row_of(call.op).gradient->formula(op)) {
    if (pass.wanted(name)) made.gradients[name] = op.unless_skipped(term, term.like(0)).value();
  }
  return made;
}

void add_formula_steps(BackwardPass& pass) {
  const Call& call = pass.call();
  const int rank = call.shape.size();
  auto [graph, inputs, gradients] = gradient_graph(pass);
  for (std::size_t i = call.inputs.size(); i < inputs.size(); ++i) {
    if (inputs[i].rank() != rank) inputs[i] = with_reduced_axes(inputs[i], rank, call.reduced);
  }

  std::vector<TensorView> operands = inputs;
  std::vector<std::vector<Summed>> groups;  // The gradients of each have one shape.
  std::vector<Value> summed_terms;
  for (const auto& [name, value] : gradients) {
    const TensorView wanted = pass.wanted(name).value();
    const TensorView view = wanted.reshape(padded_to(wanted.shape, rank));
    if (view.shape == call.shape) {
      graph.output(graph.cast(value, view.dtype), Scope::Element);
      operands.push_back(view);
      continue;
    }
    auto group = std::ranges::find(groups, view.shape,
                                   [](const auto& sums) { return sums[0].gradient.shape; });
    (group == groups.end() ? groups.emplace_back() : *group).push_back({value, view});
    summed_terms.push_back(value);
  }

  std::vector<Value> known(graph.inputs().begin(), graph.inputs().end());
  const Dims rows = reduced_shape(call.shape, call.reduced, /*keepdims=*/true);
  for (const Value value : row_values_behind(graph, summed_terms)) {
    graph.output(value);
    operands.push_back(pass.temporary({graph[value].type, rows}));
    known.push_back(value);
    inputs.push_back(operands.back());
  }
  if (!graph.outputs().empty()) pass.add(graph, call.shape, call.reduced, operands);
  for (const std::vector<Summed>& sums : groups) add_sums(pass, graph, known, inputs, sums);
}

}  // namespace treefold::ops
