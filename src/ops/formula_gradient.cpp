// Turns a gradient's formula into tasks.
//
// The first task works along the rows of the forward call, and writes the gradient of each tensor
// that has an element for every position. The gradient of one that was broadcast, such as a norm
// layer's weight, is a sum along other axes, and so takes a task of its own. That task cannot fold
// rows, so the first one stores the few values per row that it needs, such as the row's mean.
// Where a device can, a two-way task does the work of both.
#include "ops/formula_gradient.hpp"

#include <algorithm>
#include <set>

#include "graph/two_way_task.hpp"
#include "ops/backward_pass.hpp"

namespace treefold::ops {
namespace {

using graph::Graph;
using graph::Scope;
using graph::Value;

/// Gradients of one shape, each of which is the sum of its terms along some axes of the domain.
struct Sums {
  std::vector<Value> terms;
  std::vector<TensorView> gradients;  ///< With the rank of the domain.
};

/// Walks from `roots` to their arguments, and gives the values at which it `stops`, in order.
template <typename Stops>
std::vector<Value> first_reached(const Graph& graph, std::vector<Value> roots, Stops stops) {
  std::set<Value> seen{graph::no_value};
  std::vector<Value> found;
  while (!roots.empty()) {
    const Value value = roots.back();
    roots.pop_back();
    if (!seen.insert(value).second) continue;
    if (stops(value)) {
      found.push_back(value);
    } else {
      roots.insert(roots.end(), graph[value].args.begin(), graph[value].args.end());
    }
  }
  std::ranges::sort(found);
  return found;
}

void add_sums(BackwardPass& pass, const Graph& source, const std::map<Value, TensorView>& known,
              const Sums& sums) {
  auto [graph, operands, terms] = part_of(source, sums.terms, known);
  for (std::size_t i = 0; i < terms.size(); ++i) {
    graph.output(graph.cast(graph.fold(graph::Combiner::Add, terms[i]), sums.gradients[i].dtype));
    operands.push_back(sums.gradients[i]);
  }
  const Dims& domain = pass.call().shape;
  AxisSet axes;
  for (int axis = 0; axis < domain.size(); ++axis) {
    axes[axis] = sums.gradients[0].shape[axis] != domain[axis];
  }
  pass.add(graph, domain, axes, std::move(operands));
}

/// `graph` has its direct outputs. Returns whether the device can sum the rest in the same task.
bool add_two_way_task(BackwardPass& pass, Graph graph, std::vector<TensorView> operands,
                      const Sums& sums) {
  for (const Value terms : sums.terms) graph.output(terms, Scope::Element);
  operands.insert(operands.end(), sums.gradients.begin(), sums.gradients.end());
  const auto task = graph::make_two_way_task(graph, pass.call().shape, pass.call().reduced,
                                             operands, static_cast<int>(sums.terms.size()));
  return task && pass.add_if_possible(*task, std::move(operands));
}

}  // namespace

std::vector<Value> GradientGraph::roots() const {
  std::vector<Value> values;
  for (const auto& [name, value] : gradients) values.push_back(value);
  return values;
}

std::map<Value, TensorView> GradientGraph::known_inputs() const {
  std::map<Value, TensorView> known;
  for (std::size_t i = 0; i < inputs.size(); ++i) known[graph.inputs()[i]] = inputs[i];
  return known;
}

GradientGraph gradient_graph(const Call& call, const ReduceOptions& options,
                             const Backward& backward) {
  GradientGraph made;
  Graph& graph = made.graph;
  const Sources sources = add_sources(graph, call.inputs[0].dtype, options);
  made.inputs.assign(call.inputs.begin(), call.inputs.begin() + std::ssize(graph.inputs()));
  const auto add_result_input = [&](const TensorView& view) {
    const int rank = call.shape.size();
    made.inputs.push_back(view.rank() == rank ? view : with_reduced_axes(view, rank, call.reduced));
    return Term(graph, graph.input(view.dtype, keeps_shape(call.op) ? Scope::Element : Scope::Row));
  };
  Terms incoming(call.results.size(), Term(graph, graph.constant(DType::Float32, 0)));
  for (std::size_t i = 0; i < backward.incoming.size(); ++i) {
    if (backward.incoming[i]) incoming[i] = add_result_input(*backward.incoming[i]);
  }
  Terms saved;
  for (const TensorView& result : backward.results) saved.push_back(add_result_input(result));

  const Differentiator op(Decomposer(graph, sources, options, /*length=*/1), incoming, saved);
  for (const auto& [name, term] : row_of(call.op).gradient->formula(op)) {
    if (std::ranges::count(backward.wrt, name) == 0) continue;
    made.gradients[name] = op.unless_skipped(term, term.like(0)).value();
  }
  return made;
}

std::vector<Value> row_values_behind(const Graph& graph, std::vector<Value> roots) {
  return first_reached(graph, std::move(roots),
                       [&](Value value) { return graph[value].scope == Scope::Row; });
}

PartOfGraph part_of(const Graph& source, const std::vector<Value>& roots,
                    const std::map<Value, TensorView>& known) {
  PartOfGraph part;
  std::vector<Value> copies(source.size(), graph::no_value);
  const auto is_known = [&](Value value) { return known.contains(value); };
  for (const Value value : first_reached(source, roots, is_known)) {
    copies[value] = part.graph.input(source[value].type);
    part.inputs.push_back(known.at(value));
  }
  for (const Value root : roots) part.values.push_back(part.graph.import(source, root, copies));
  return part;
}

void add_formula_steps(BackwardPass& pass) {
  const Call& call = pass.call();
  GradientGraph formula = gradient_graph(call, pass.options(), pass.backward());
  std::map<Value, TensorView> known = formula.known_inputs();
  auto& [graph, operands, gradients] = formula;

  std::vector<Sums> groups;
  for (const auto& [name, value] : gradients) {
    const TensorView wanted = pass.wanted(name).value();
    const TensorView view = wanted.reshape(padded_to(wanted.shape, call.shape.size()));
    if (view.shape == call.shape) {
      graph.output(graph.cast(value, view.dtype), Scope::Element);
      operands.push_back(view);
      continue;
    }
    const auto found = std::ranges::find(groups, view.shape,
                                         [](const Sums& sums) { return sums.gradients[0].shape; });
    Sums& sums = found == groups.end() ? groups.emplace_back() : *found;
    sums.terms.push_back(value);
    sums.gradients.push_back(view);
  }

  if (groups.size() == 1 && !graph.outputs().empty() &&
      add_two_way_task(pass, graph, operands, groups[0])) {
    return;
  }
  const Dims rows = reduced_shape(call.shape, call.reduced, /*keepdims=*/true);
  for (const Sums& sums : groups) {
    for (const Value value : row_values_behind(graph, sums.terms)) {
      if (graph[value].round == 0 || known.contains(value)) continue;
      graph.output(value);
      operands.push_back(known[value] = pass.temporary({graph[value].type, rows}));
    }
  }
  if (!graph.outputs().empty()) pass.add(graph, call.shape, call.reduced, operands);
  for (const Sums& sums : groups) add_sums(pass, graph, known, sums);
}

}  // namespace treefold::ops
