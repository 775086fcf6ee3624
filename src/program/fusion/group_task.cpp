#include "program/fusion/group_task.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "numerics/types.hpp"
#include "ops/call.hpp"
#include "program/checks.hpp"

namespace treefold::program {
namespace {

using graph::Graph;
using graph::Op;
using graph::Scope;
using graph::Value;

class GraphEmitter {
 public:
  GraphEmitter(const Module& module, const FusionGroup& group) : module_(module), group_(group) {}

  Graph emit() {
    for (const TensorUse& use : group_.loads) {
      known_.emplace_back(use, graph_.input(module_.values[use.value].spec.dtype, scope(use)));
    }
    for (const Member& member : group_.members) {
      const Statement& statement = module_.statements[member.statement];
      const std::vector<Value> results =
          statement.opcode() == Opcode::Reduce ? reduction(member) : std::vector{map(member)};
      for (std::size_t i = 0; i < results.size(); ++i) {
        known_.emplace_back(TensorUse{statement.results[i], member.axis_map}, results[i]);
      }
    }
    for (const TensorUse& use : group_.stores) graph_.output(value_of(use), scope(use));
    return std::move(graph_);
  }

 private:
  Scope scope(const TensorUse& use) const {
    const bool per_row = group_.reduced.any() && (use.axis_map & group_.reduced).none();
    return per_row ? Scope::Row : Scope::Element;
  }

  Value value_of(const TensorUse& use) const {
    return std::ranges::find(known_, use, &std::pair<TensorUse, Value>::first)->second;
  }

  /// The tensor or literal given for a parameter, or `no_value`.
  Value argument(const Member& member, std::string_view parameter) {
    const Statement& statement = module_.statements[member.statement];
    auto use = member.operands.begin();
    for (const Argument& given : statement.arguments) {
      const bool is_tensor = std::holds_alternative<ValueId>(given.term);
      if (given.parameter == parameter) {
        return is_tensor ? value_of(*use)
                         : constant(std::get<Literal>(given.term), statement.operand_type);
      }
      if (is_tensor) ++use;
    }
    return graph::no_value;
  }

  Value constant(const Literal& literal, DType type) {
    if (is_float(type)) return graph_.constant(type, literal.real().value());
    const std::uint64_t mask = ~std::uint64_t{0} >> (64 - 8 * size_of(type));
    return graph_.constant_bits(type, literal.bits(type).value() & mask);
  }

  std::vector<Value> reduction(const Member& member) {
    const Statement& statement = module_.statements[member.statement];
    const ReduceOptions options = reduce_options(module_, statement);
    ops::Sources sources{argument(member, "x")};
    for_each_tensor_option(options, [&](const OptionInfo& option, const TensorView& /*view*/) {
      sources.options[option.name] = argument(member, option.program_name);
    });
    const bool has_results = element_count(module_.shape_of(statement.results[0])) > 0;
    return ops::decompose(graph_, statement.function->reduction, sources, options,
                          has_results ? reduced_length(group_.domain, group_.reduced) : 1);
  }

  Value map(const Member& member) {
    const Statement& statement = module_.statements[member.statement];
    const Value x = argument(member, "x");
    const Value y = argument(member, "y");
    switch (statement.opcode()) {
      case Opcode::Cast: return graph_.cast(x, statement.type("dtype").value());
      case Opcode::Neg: return graph_.map(Op::Neg, x);
      case Opcode::Not: return graph_.map(Op::Not, x);
      case Opcode::Add: return graph_.map(Op::Add, x, y);
      case Opcode::Sub: return graph_.map(Op::Sub, x, y);
      case Opcode::Mul: return graph_.map(Op::Mul, x, y);
      case Opcode::Div: return graph_.map(Op::Div, x, y);
      case Opcode::And: return graph_.map(Op::Min, x, y);
      case Opcode::Or: return graph_.map(Op::Max, x, y);
      case Opcode::Equal: return graph_.map(Op::Equal, x, y);
      case Opcode::NotEqual: return graph_.map(Op::Not, graph_.map(Op::Equal, x, y));
      case Opcode::Less: return graph_.map(Op::Less, x, y);
      case Opcode::LessEqual: return graph_.map(Op::LessEqual, x, y);
      case Opcode::Greater: return graph_.map(Op::Less, y, x);
      case Opcode::GreaterEqual: return graph_.map(Op::LessEqual, y, x);
      case Opcode::Where: return graph_.select(argument(member, "condition"), x, y);
      case Opcode::Positions: return graph_.cast(graph_.position(), DType::UInt64);
      case Opcode::Formula: {
        const DType result = module_.values[statement.results[0]].spec.dtype;
        const ops::Term second(graph_, y == graph::no_value ? x : y);
        return statement.function->formula({graph_, x}, second, result).value();
      }
      default: return x;  // An alias, or a reshape that keeps the axis map.
    }
  }

  const Module& module_;
  const FusionGroup& group_;
  Graph graph_;
  std::vector<std::pair<TensorUse, Value>> known_;
};

/// A group may have inherited its space from a reduction that went elsewhere. If it then stores
/// only one kind of result, it is a plain map over that result's shape.
void drop_unused_axes(const Module& module, FusionGroup& group) {
  const auto reduces = [&](const Member& member) {
    return runs_along_rows(module.statements[member.statement].opcode());
  };
  const auto per_row = [&](const TensorUse& use) { return (use.axis_map & group.reduced).none(); };
  if (std::ranges::any_of(group.members, reduces)) return;
  if (std::ranges::all_of(group.stores, per_row)) {
    group.domain = reduced_shape(group.domain, group.reduced, true);
  } else if (std::ranges::any_of(group.stores, per_row)) {
    return;
  }
  group.reduced.reset();
}

}  // namespace

graph::FoldTask make_task(const Module& module, const FusionGroup& group,
                          std::span<const TensorView> views) {
  FusionGroup kernel = group;
  drop_unused_axes(module, kernel);
  std::vector<TensorView> operands;
  for (const auto* uses : {&kernel.loads, &kernel.stores}) {
    for (const TensorUse& use : *uses) {
      operands.push_back(laid_along(views[operands.size()], use.axis_map, kernel.domain.size()));
    }
  }
  return graph::make_fold_task(GraphEmitter(module, kernel).emit(), kernel.domain, kernel.reduced,
                               operands);
}

graph::FoldTask make_copy_task(const TensorView& from, const TensorView& to) {
  std::array operands{from, to};
  // No graph can store a float8, so those move as bytes.
  if (numerics::is_float8(from.dtype)) {
    operands[0].dtype = operands[1].dtype = DType::UInt8;
  }
  Graph graph;
  graph.output(graph.input(operands[0].dtype));
  return graph::make_fold_task(graph, from.shape, {}, operands);
}

}  // namespace treefold::program
