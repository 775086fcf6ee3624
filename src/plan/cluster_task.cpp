#include "plan/cluster_task.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/checker.hpp"
#include "numerics/types.hpp"
#include "plan/recipes.hpp"

namespace treefold::plan {
namespace {

using ir::Statement;
using ir::Verb;

/// Computed in the working type, and rounded once.
Value gelu_tanh(Graph& graph, Value input) {
  constexpr double sqrt_two_over_pi = 0.7978845608028654;
  const Value x = graph.widen(input);
  const auto number = [&](double value) { return graph.constant(graph[x].type, value); };
  const auto scaled = [&](double factor, Value value) {
    return graph.map(Op::Mul, number(factor), value);
  };
  const Value cube = graph.map(Op::Mul, graph.map(Op::Mul, x, x), x);
  const Value inner = scaled(sqrt_two_over_pi, graph.map(Op::Add, x, scaled(0.044715, cube)));
  const Value tanh = graph.map(Op::Tanh, inner);
  const Value gate = graph.map(Op::Add, number(1), tanh);
  const Value y = graph.map(Op::Mul, scaled(0.5, x), gate);
  return graph.cast(y, graph[input].type);
}

class Emitter {
 public:
  Emitter(const ir::Listing& listing, const Cluster& cluster)
      : listing_(listing), cluster_(cluster) {}

  Graph emit() {
    for (const Port& port : cluster_.loads) {
      known_.emplace_back(port, graph_.input(listing_.values[port.value].spec.dtype, scope(port)));
    }
    for (const Member& member : cluster_.members) {
      const Statement& statement = listing_.statements[member.statement];
      const std::vector<Value> results =
          statement.verb() == Verb::Reduce ? reduction(member) : std::vector{map(member)};
      for (std::size_t i = 0; i < results.size(); ++i) {
        known_.emplace_back(Port{statement.results[i], member.footprint}, results[i]);
      }
    }
    for (const Port& port : cluster_.stores) graph_.output(value_of(port), scope(port));
    return std::move(graph_);
  }

 private:
  Scope scope(const Port& port) const {
    const bool per_row = cluster_.reduced.any() && (port.footprint & cluster_.reduced).none();
    return per_row ? Scope::Row : Scope::Element;
  }

  Value value_of(const Port& port) const {
    return std::ranges::find(known_, port, &std::pair<Port, Value>::first)->second;
  }

  /// The tensor or literal given for a parameter, or `no_value`.
  Value argument(const Member& member, std::string_view parameter) {
    const Statement& statement = listing_.statements[member.statement];
    auto port = member.operands.begin();
    for (const ir::Argument& given : statement.arguments) {
      const bool is_tensor = std::holds_alternative<ir::ValueId>(given.term);
      if (given.parameter == parameter) {
        return is_tensor ? value_of(*port)
                         : constant(std::get<ir::Literal>(given.term), statement.operand_type);
      }
      if (is_tensor) ++port;
    }
    return no_value;
  }

  Value constant(const ir::Literal& literal, DType type) {
    if (is_float(type)) return graph_.constant(type, literal.real().value());
    const std::uint64_t mask = ~std::uint64_t{0} >> (64 - 8 * size_of(type));
    return graph_.constant_bits(type, literal.bits(type).value() & mask);
  }

  std::vector<Value> reduction(const Member& member) {
    const Statement& statement = listing_.statements[member.statement];
    const Sources sources{argument(member, "x"),      argument(member, "where"),
                          argument(member, "y"),      argument(member, "ids"),
                          argument(member, "weight"), argument(member, "bias")};
    const bool has_results = element_count(listing_.shape_of(statement.results[0])) > 0;
    return expand(graph_, statement.function->reduction, sources,
                  ir::reduce_options(listing_, statement),
                  has_results ? reduced_length(cluster_.domain, cluster_.reduced) : 1);
  }

  Value map(const Member& member) {
    const Statement& statement = listing_.statements[member.statement];
    const Value x = argument(member, "x");
    const Value y = argument(member, "y");
    switch (statement.verb()) {
      case Verb::Cast: return graph_.cast(x, statement.type("dtype").value());
      case Verb::Neg: return graph_.map(Op::Neg, x);
      case Verb::Not: return graph_.map(Op::Not, x);
      case Verb::Abs: return graph_.map(Op::Abs, x);
      case Verb::Sqrt: return graph_.map(Op::Sqrt, x);
      case Verb::Exp: return graph_.map(Op::Exp, x);
      case Verb::Log: return graph_.map(Op::Log, x);
      case Verb::Tanh: return graph_.map(Op::Tanh, x);
      case Verb::Relu: return graph_.map(Op::Max, x, graph_.constant(statement.operand_type, 0));
      case Verb::GeluTanh: return gelu_tanh(graph_, x);
      case Verb::Add: return graph_.map(Op::Add, x, y);
      case Verb::Sub: return graph_.map(Op::Sub, x, y);
      case Verb::Mul: return graph_.map(Op::Mul, x, y);
      case Verb::Div: return graph_.map(Op::Div, x, y);
      case Verb::Minimum:
      case Verb::And: return graph_.map(Op::Min, x, y);
      case Verb::Maximum:
      case Verb::Or: return graph_.map(Op::Max, x, y);
      case Verb::Equal: return graph_.map(Op::Equal, x, y);
      case Verb::NotEqual: return graph_.map(Op::Not, graph_.map(Op::Equal, x, y));
      case Verb::Less: return graph_.map(Op::Less, x, y);
      case Verb::LessEqual: return graph_.map(Op::LessEqual, x, y);
      case Verb::Greater: return graph_.map(Op::Less, y, x);
      case Verb::GreaterEqual: return graph_.map(Op::LessEqual, y, x);
      case Verb::Where: return graph_.select(argument(member, "condition"), x, y);
      default: return x;  // An alias, or a reshape that keeps the footprint.
    }
  }

  const ir::Listing& listing_;
  const Cluster& cluster_;
  Graph graph_;
  std::vector<std::pair<Port, Value>> known_;
};

/// A cluster may have inherited its space from a reduction that went elsewhere. If it then stores
/// only one kind of result, it is a plain map over that result's shape.
void drop_unused_axes(const ir::Listing& listing, Cluster& cluster) {
  const auto reduces = [&](const Member& member) {
    return listing.statements[member.statement].verb() == Verb::Reduce;
  };
  const auto per_row = [&](const Port& port) { return (port.footprint & cluster.reduced).none(); };
  if (std::ranges::any_of(cluster.members, reduces)) return;
  if (std::ranges::all_of(cluster.stores, per_row)) {
    cluster.domain = reduced_shape(cluster.domain, cluster.reduced, true);
  } else if (std::ranges::any_of(cluster.stores, per_row)) {
    return;
  }
  cluster.reduced.reset();
}

}  // namespace

Task make_task(const ir::Listing& listing, const Cluster& cluster,
               std::span<const TensorView> views) {
  Cluster kernel = cluster;
  drop_unused_axes(listing, kernel);
  std::vector<TensorView> operands;
  for (const auto* ports : {&kernel.loads, &kernel.stores}) {
    for (const Port& port : *ports) {
      operands.push_back(laid_along(views[operands.size()], port.footprint, kernel.domain.size()));
    }
  }
  return make_task(Emitter(listing, kernel).emit(), kernel.domain, kernel.reduced, operands);
}

Task make_copy_task(const TensorView& from, const TensorView& to) {
  std::array operands{from, to};
  // No graph can store a float8, so those move as bytes.
  if (numerics::is_float8(from.dtype)) {
    operands[0].dtype = operands[1].dtype = DType::UInt8;
  }
  Graph graph;
  graph.output(graph.input(operands[0].dtype));
  return make_task(graph, from.shape, {}, operands);
}

}  // namespace treefold::plan
