#include "backend/gpu/codegen/expressions.hpp"

#include <fmt/core.h>

#include "numerics/portable_types.hpp"

namespace treefold::gpu {

std::string map_expression(const graph::Graph& graph, graph::Value value, const NameOf& name) {
  using graph::Op;
  const graph::Node& node = graph[value];
  const auto type = [&](graph::Value of) { return numerics::portable_name(graph[of].type); };
  const auto [a, b, c] = node.args;
  switch (node.op) {
    case Op::Constant: return fmt::format("value_of_{}({:#x}UL)", type(value), node.immediate);
    case Op::Cast: return fmt::format("tf_cast_{}_{}({})", type(a), type(value), name(a));
    case Op::Select: return fmt::format("{} ? {} : {}", name(a), name(b), name(c));
    default:
      return fmt::format("tf_{}_{}({}{})", to_string(node.op), type(a), name(a),
                         b == graph::no_value ? "" : ", " + name(b));
  }
}

std::string stored_bits(const graph::Node& node, const std::string& variable) {
  const std::string_view type = numerics::portable_name(node.type);
  // A narrowing cast has already made its NaN canonical.
  const bool is_settled =
      !is_float(node.type) || (node.op == graph::Op::Cast && size_of(node.type) == 2);
  if (is_settled) return fmt::format("bits_of_{}({})", type, variable);
  return fmt::format("bits_of_{0}(tf_canonical_{0}({1}))", type, variable);
}

}  // namespace treefold::gpu
