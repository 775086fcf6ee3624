#include "backend/cpu/tile/folds.hpp"

#include <limits>
#include <optional>

#include "backend/cpu/schedule/policy.hpp"
#include "numerics/types.hpp"

namespace treefold::cpu {
namespace {

using graph::Combiner;
using graph::Graph;
using graph::Node;
using graph::Op;
using graph::Value;

/// The narrow value that `value` widens, or else `value` itself.
Value before_widening(const Graph& graph, Value value) {
  if (graph[value].op != Op::Cast) return value;
  const Value source = graph[value].args[0];
  return numerics::working_type(graph[source].type) != graph[source].type ? source : value;
}

/// If `fold` can be done as a 64-bit sum of integers, the value that holds those; else `no_value`.
/// A float64 sum of integers can, as long as no partial sum could round.
Value summed_integers(const graph::FoldTask& task, const Node& fold) {
  const Graph& graph = task.graph;
  const Node& leaf = graph[fold.args[0]];
  if (size_of(fold.type) < 8) return graph::no_value;
  if (leaf.op != Op::Cast || is_float(graph[leaf.args[0]].type)) {
    return is_float(fold.type) ? graph::no_value : fold.args[0];
  }
  const Value source = before_widening(graph, leaf.args[0]);
  const bool is_exact = 8 * size_of(graph[source].type) + ceil_log2(task.layout.length) <= 53;
  return !is_float(fold.type) || is_exact ? source : graph::no_value;
}

std::int64_t magnitude_bits(DType type) {
  return std::numeric_limits<std::int64_t>::max() >> (64 - 8 * size_of(type));
}

bool is_constant(const Node& node, std::uint64_t bits) {
  return node.op == Op::Constant && node.immediate == bits;
}

/// A counting kernel, if `fold` counts a value's zeros or its other elements.
std::optional<FoldChoice> choose_count(const Graph& graph, const Node& fold,
                                       const InstructionSet& isa, bool along) {
  const Node& leaf = graph[fold.args[0]];
  if (fold.type != DType::Int64 || leaf.op != Op::Cast) return std::nullopt;
  const Node& test = graph[leaf.args[0]];
  const bool counts_zeros = test.op == Op::Equal && is_constant(graph[test.args[1]], 0);
  if (!counts_zeros && (test.op != Op::Cast || test.type != DType::Bool)) return std::nullopt;
  const Value source = before_widening(graph, test.args[0]);
  const DType type = graph[source].type;
  return FoldChoice{
      counts_zeros ? "count of zeros" : "count of nonzeros",
      isa.zero_count(size_of(type), along),
      {source},
      {DType::Int64},
      {.keep = is_float(type) ? magnitude_bits(type) : -1, .flip = counts_zeros ? 0 : 1}};
}

/// A kernel that stops early, if `fold` asks whether any of some floats is not zero.
std::optional<FoldChoice> choose_any(const Graph& graph, const Node& fold,
                                     const InstructionSet& isa, bool along) {
  const Node& leaf = graph[fold.args[0]];
  if (fold.combiner() != Combiner::Max || fold.type != DType::Bool || leaf.op != Op::Cast)
    return std::nullopt;
  const Value source = before_widening(graph, leaf.args[0]);
  const DType type = graph[source].type;
  // Beside other folds it finds its tile in the cache. Alone, it would have to prefetch.
  if (!is_float(type) || graph.folds().size() == 1) return std::nullopt;
  return FoldChoice{.name = "any nonzero",
                    .kernel = isa.any(size_of(type), along),
                    .sources = {source},
                    .fields = {DType::Bool},
                    .ranking = {.keep = magnitude_bits(type)},
                    .stops_early = true};
}

}  // namespace

bool counts_every_position(const Graph& graph, Value fold) {
  const Node& node = graph[fold];
  return node.combiner() == Combiner::Moments && is_constant(graph[node.args[1]], 0) &&
         is_constant(graph[node.args[2]], 1);
}

Value opposite_extremum(const Graph& graph, Value fold, bool along) {
  const Node& node = graph[fold];
  const auto is_extremum = [](Combiner c) { return c == Combiner::Min || c == Combiner::Max; };
  if (!along || !is_float(node.type) || !is_extremum(node.combiner())) return graph::no_value;
  for (const Value other : graph.folds()) {
    const Combiner combiner = graph[other].combiner();
    if (is_extremum(combiner) && combiner != node.combiner() && graph[other].args == node.args) {
      return other;
    }
  }
  return graph::no_value;
}

FoldChoice choose_fold(const graph::FoldTask& task, Value fold, const InstructionSet& isa,
                       bool along) {
  const Graph& graph = task.graph;
  const Node& node = graph[fold];
  const Combiner combiner = node.combiner();
  const Node& leaf = graph[node.args[0]];
  std::vector<Value> args;
  std::vector<DType> fields;
  for (int i = 0; i < numerics::field_count(combiner); ++i) {
    args.push_back(node.args[i]);
    fields.push_back(graph[node.args[i]].type);
  }

  const auto tree = [&](std::string_view name, Tree kind, Value value) -> FoldChoice {
    const Value narrow = graph[value].op == Op::Cast ? graph[value].args[0] : value;
    const bool halved =
        is_float(graph[narrow].type) && 2 * size_of(graph[narrow].type) == size_of(node.type);
    if (halved) {
      const FoldKernel widening = isa.tree(kind, graph[narrow].type, node.type, along);
      if (widening.fold != nullptr) return {name, widening, {narrow}, fields};
    }
    return {name, isa.tree(kind, node.type, node.type, along), {value}, fields};
  };
  const auto extremum = [&](std::string_view name, Value value) -> FoldChoice {
    const Value source = before_widening(graph, value);
    fields[0] = graph[source].type;
    const bool largest = combiner == Combiner::Max || combiner == Combiner::ArgMax;
    return {name,
            isa.extremum(fields[0], is_arg(combiner), along),
            {source},
            fields,
            ranking_for(fields[0], largest)};
  };

  switch (combiner) {
    case Combiner::Add:
      if (const auto count = choose_count(graph, node, isa, along)) return *count;
      if (const Value source = summed_integers(task, node); source != graph::no_value) {
        fields[0] = is_float(node.type) ? DType::Int64 : node.type;
        return {"integer sum", isa.integer_sum(graph[source].type, along), {source}, fields};
      }
      if (is_float(node.type)) {
        const bool squares = leaf.op == Op::Mul && leaf.args[0] == leaf.args[1];
        return squares ? tree("sum of squares", Tree::SumOfSquares, leaf.args[0])
                       : tree("sum", Tree::Sum, args[0]);
      }

      break;
    case Combiner::Mul: break;
    case Combiner::ScaledMul:
      if (is_constant(graph[args[1]], 0)) return tree("product", Tree::Product, args[0]);
      break;
    case Combiner::Min:
    case Combiner::Max:
      if (const auto any = choose_any(graph, node, isa, along)) return *any;
      if (opposite_extremum(graph, fold, along) != graph::no_value) {
        const Value source = before_widening(graph, args[0]);
        const DType type = graph[source].type;
        return {"max and min", isa.bounds(type), {source}, {type, type}, ranking_for(type, true)};
      }
      if (combiner == Combiner::Max && leaf.op == Op::Abs && is_float(node.type)) {
        FoldChoice choice = extremum("greatest magnitude", leaf.args[0]);
        choice.ranking.keep = magnitude_bits(fields[0]);
        return choice;
      }
      return extremum(to_string(combiner), args[0]);
    case Combiner::ArgMin:
    case Combiner::ArgMax:
      if (graph[args[1]].op == Op::Position) return extremum(to_string(combiner), args[0]);
      break;
    case Combiner::Moments:
      if (counts_every_position(graph, fold)) {
        fields.pop_back();
        return tree("moments", Tree::Moments, args[0]);
      }
      break;
  }
  return {to_string(combiner), isa.fold(combiner, node.type, along), args, fields};
}

int cost_of(Op op, DType type) {
  const int vectors = size_of(type) == 8 ? 2 : 1;
  switch (op) {
    case Op::Input:
    case Op::Constant:
    case Op::Length:
    case Op::Field: return 0;
    case Op::Exp:
    case Op::ExpNonPositive: return cost_policy.exp * vectors * vectors;
    case Op::Div:
    case Op::Sqrt: return cost_policy.divide * vectors;
    case Op::Log:
    case Op::Tanh: return cost_policy.log * vectors * vectors;
    case Op::Sin:
    case Op::Cos:
    case Op::Erf:
    case Op::Philox: return 2 * cost_policy.log * vectors * vectors;
    case Op::Fold: return cost_policy.fold * vectors;
    default: return cost_policy.simple * vectors;
  }
}

}  // namespace treefold::cpu
