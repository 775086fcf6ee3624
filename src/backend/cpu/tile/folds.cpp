#include "backend/cpu/tile/folds.hpp"

#include <limits>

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

/// The `x` of a value that is whether `x` is not NaN; else `no_value`.
Value tested_for_nan(const Graph& graph, Value value) {
  const Node& node = graph[value];
  const bool is_so =
      node.op == Op::Equal && node.args[0] == node.args[1] && is_float(graph[node.args[0]].type);
  return is_so ? node.args[0] : graph::no_value;
}

/// If `fold` takes some `x`, but its own identity for each NaN, that `x`; else `no_value`.
Value skipping_nans(const Graph& graph, const Node& fold) {
  const Node& leaf = graph[fold.args[0]];
  const bool is_so =
      leaf.op == Op::Select && tested_for_nan(graph, leaf.args[0]) == leaf.args[1] &&
      is_constant(graph[leaf.args[2]], numerics::identity(fold.combiner(), fold.type)[0]);
  return is_so ? leaf.args[1] : graph::no_value;
}

struct TestedValue {
  Value source;
  Test test;
};

/// A bool as a test of the furthest value back that a kernel can read for it.
TestedValue as_test(const Graph& graph, Value condition) {
  const Node& node = graph[condition];
  const auto of = [&](Value value, bool tests_nan, bool is_negated) -> TestedValue {
    const Value source = before_widening(graph, value);
    const DType type = graph[source].type;
    const std::uint64_t limit = tests_nan ? numerics::greatest_magnitude_bits(type) : 0;
    return {
        source,
        {is_float(type) ? magnitude_bits(type) : -1, static_cast<std::int64_t>(limit), is_negated}};
  };
  if (node.op == Op::Cast) return of(node.args[0], false, false);
  if (tested_for_nan(graph, condition) != graph::no_value) return of(node.args[0], true, true);
  if (node.op == Op::Equal && is_constant(graph[node.args[1]], 0)) {
    return of(node.args[0], false, true);
  }
  return {condition, {}};
}

class Chooser {
 public:
  Chooser(const graph::FoldTask& task, Value fold, const InstructionSet& isa, bool along)
      : task_(task),
        graph_(task.graph),
        fold_(fold),
        node_(graph_[fold]),
        leaf_(graph_[node_.args[0]]),
        combiner_(node_.combiner()),
        isa_(isa),
        along_(along) {}

  FoldChoice choose() const {
    const auto& args = node_.args;
    switch (combiner_) {
      case Combiner::Add: return sum();
      case Combiner::Mul: break;
      case Combiner::ScaledMul:
        if (is_constant(graph_[args[1]], 0)) return tree("product", Tree::Product, {args[0]});
        break;
      case Combiner::Min:
      case Combiner::Max: return node_.type == DType::Bool ? search() : least_or_greatest();
      case Combiner::ArgMin:
      case Combiner::ArgMax:
        if (graph_[args[1]].op == Op::Position) return extremum(to_string(combiner_), args[0]);
        if (locates_numbers()) return extremum_of_numbers(leaf_.args[1]);
        break;
      case Combiner::Moments:
        if (counts_every_position(graph_, fold_)) return tree("moments", Tree::Moments, {args[0]});
        if (counts_numbers())
          return tree("moments of numbers", Tree::MomentsOfNumbers, {leaf_.args[1]});
        break;
    }
    return general();
  }

 private:
  DType type_of(Value value) const { return graph_[value].type; }

  bool seeks_largest() const { return combiner_ == Combiner::Max || combiner_ == Combiner::ArgMax; }

  FoldChoice general() const {
    FoldChoice choice{to_string(combiner_), isa_.fold(combiner_, node_.type, along_), {}, {}};
    for (int i = 0; i < numerics::field_count(combiner_); ++i) {
      choice.sources.push_back(node_.args[i]);
      choice.fields.push_back(type_of(node_.args[i]));
    }
    return choice;
  }

  /// The float of half the size that `value` widens, or else `value` itself.
  Value halved(Value value) const {
    const Value narrow = graph_[value].op == Op::Cast ? graph_[value].args[0] : value;
    const DType type = type_of(narrow);
    return is_float(type) && 2 * size_of(type) == size_of(node_.type) ? narrow : value;
  }

  FoldChoice tree(std::string_view name, Tree kind, std::vector<Value> sources) const {
    std::vector<DType> fields(combiner_ == Combiner::Add ? 1 : 2, node_.type);
    if (kind == Tree::MomentsOfNumbers) fields.push_back(DType::Int64);
    const FoldKernel widening = isa_.tree(kind, type_of(halved(sources[0])), node_.type, along_);
    if (widening.fold == nullptr) {
      return {name, isa_.tree(kind, node_.type, node_.type, along_), sources, fields};
    }
    for (Value& source : sources) source = halved(source);
    return {name, widening, sources, fields};
  }

  /// Any other product is as cheap at the end of the chain that makes a factor.
  bool multiplies_like_inputs() const {
    const Node& a = graph_[halved(leaf_.args[0])];
    const Node& b = graph_[halved(leaf_.args[1])];
    return a.op == Op::Input && b.op == Op::Input && a.type == b.type &&
           a.scope == graph::Scope::Element && b.scope == graph::Scope::Element;
  }

  FoldChoice sum() const {
    if (node_.type == DType::Int64 && leaf_.op == Op::Cast &&
        type_of(leaf_.args[0]) == DType::Bool) {
      // Bools that are no test of something else are added faster as bytes.
      if (const auto [source, test] = as_test(graph_, leaf_.args[0]); source != leaf_.args[0]) {
        return {"count", isa_.count(size_of(type_of(source)), along_), {source}, {DType::Int64}, {},
                test};
      }
    }
    if (const Value source = summed_integers(task_, node_); source != graph::no_value) {
      const DType field = is_float(node_.type) ? DType::Int64 : node_.type;
      return {"integer sum", isa_.integer_sum(type_of(source), along_), {source}, {field}};
    }
    if (!is_float(node_.type)) return general();
    if (leaf_.op == Op::Mul) {
      const auto [a, b, unused] = leaf_.args;
      if (a == b) return tree("sum of squares", Tree::SumOfSquares, {a});
      if (multiplies_like_inputs()) return tree("sum of products", Tree::SumOfProducts, {a, b});
    }
    if (const Value x = skipping_nans(graph_, node_); x != graph::no_value) {
      return tree("sum of numbers", Tree::SumOfNumbers, {x});
    }
    return tree("sum", Tree::Sum, {node_.args[0]});
  }

  FoldChoice search() const {
    const bool all = combiner_ == Combiner::Min;
    const auto [source, test] = as_test(graph_, node_.args[0]);
    return {.name = all ? "all" : "any",
            .kernel = isa_.search(size_of(type_of(source)), all, along_),
            .sources = {source},
            .fields = {DType::Bool},
            .test = test,
            .is_slight = !all && graph_.folds().size() > 1};
  }

  FoldChoice extremum(std::string_view name, Value value) const {
    const Node& node = graph_[value];
    const bool is_of_bool =
        node.op == Op::Cast && node.type == DType::Int32 && type_of(node.args[0]) == DType::Bool;
    const Value source = is_of_bool ? node.args[0] : before_widening(graph_, value);
    const DType type = type_of(source);
    std::vector<DType> fields{type};
    if (is_arg(combiner_)) fields.push_back(type_of(node_.args[1]));
    return {name,
            isa_.extremum(type, is_arg(combiner_), along_),
            {source},
            fields,
            ranking_for(type, seeks_largest())};
  }

  FoldChoice extremum_of_numbers(Value x) const {
    FoldChoice choice = extremum(seeks_largest() ? "greatest number" : "least number", x);
    choice.ranking.nan_wins = false;
    return choice;
  }

  /// Whether an arg-extremum skips the NaNs, and nothing else.
  bool locates_numbers() const {
    const Node& index = graph_[node_.args[1]];
    return skipping_nans(graph_, node_) != graph::no_value && index.op == Op::Select &&
           index.args[0] == leaf_.args[0] && graph_[index.args[1]].op == Op::Position &&
           is_constant(graph_[index.args[2]], numerics::identity(combiner_, node_.type)[1]);
  }

  /// The same for moments.
  bool counts_numbers() const {
    const Node& count = graph_[node_.args[2]];
    return skipping_nans(graph_, node_) != graph::no_value &&
           is_constant(graph_[node_.args[1]], 0) && count.op == Op::Cast &&
           count.args[0] == leaf_.args[0];
  }

  FoldChoice least_or_greatest() const {
    if (opposite_extremum(graph_, fold_, along_) != graph::no_value) {
      const Value source = before_widening(graph_, node_.args[0]);
      const DType type = type_of(source);
      return {"max and min", isa_.bounds(type), {source}, {type, type}, ranking_for(type, true)};
    }
    if (combiner_ == Combiner::Max && leaf_.op == Op::Abs && is_float(node_.type)) {
      FoldChoice choice = extremum("greatest magnitude", leaf_.args[0]);
      choice.ranking.keep = magnitude_bits(choice.fields[0]);
      return choice;
    }
    // One type has no infinity to stand for the NaNs.
    if (const Value x = skipping_nans(graph_, node_);
        x != graph::no_value && type_of(before_widening(graph_, x)) != DType::Float8E4M3FN) {
      return extremum_of_numbers(x);
    }
    return extremum(to_string(combiner_), node_.args[0]);
  }

  const graph::FoldTask& task_;
  const Graph& graph_;
  Value fold_;
  const Node& node_;
  const Node& leaf_;
  Combiner combiner_;
  const InstructionSet& isa_;
  bool along_;
};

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
  return Chooser(task, fold, isa, along).choose();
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
