// Builds graphs: types are lowered here, so that back ends see arithmetic on working types alone.
#include "plan/graph.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "numerics/types.hpp"

namespace treefold::plan {
namespace {

using numerics::is_float8;
using numerics::working_type;

bool is_comparison(Op op) { return op == Op::Equal || op == Op::Less || op == Op::LessEqual; }

void check_operand(Op op, DType type) {
  bool fits = type != DType::Bool;
  if (op == Op::Not) fits = !fits;
  if (op == Op::Min || op == Op::Max || is_comparison(op)) fits = true;
  if (op >= Op::Sqrt && op <= Op::Tanh) fits = is_float(type);
  if (!fits) {
    fail(ErrorKind::InvalidType, "{} does not take {}; cast it first", to_string(op),
         to_string(type));
  }
}

void check_same_type(std::string_view what, DType a, DType b) {
  if (a != b) {
    fail(ErrorKind::InvalidType, "{} needs operands of one type, not {} and {}; cast one of them",
         what, to_string(a), to_string(b));
  }
}

}  // namespace

Value Graph::add(Op op, DType type, std::array<Value, 3> args, std::uint64_t immediate) {
  const auto [place, is_new] = known_.try_emplace({op, type, args, immediate}, size());
  if (!is_new) return place->second;
  Node node{op, type, op == Op::Position ? Scope::Element : Scope::Row, 0, args, immediate};
  for (const Value arg : args) {
    if (arg == no_value) continue;
    node.scope = std::max(node.scope, nodes_[arg].scope);
    node.round = std::max(node.round, nodes_[arg].round);
  }
  if (op == Op::Fold) {
    node.scope = Scope::Row;
    ++node.round;
  }
  nodes_.push_back(node);
  return place->second;
}

Value Graph::input(DType type, Scope scope) {
  const Value value = add(Op::Input, type, {no_value, no_value, no_value}, inputs_.size());
  nodes_[value].scope = scope;
  inputs_.push_back(value);
  return value;
}

void Graph::output(Value value, Scope scope) {
  ensure(!is_float8(nodes_[value].type), "float8 is for input only");
  outputs_.push_back({value, std::max(scope, nodes_[value].scope)});
}

Value Graph::constant(DType type, double value) {
  return constant_bits(type, numerics::bits_of(type, value));
}

Value Graph::constant_bits(DType type, std::uint64_t bits) {
  const Value wide = add(Op::Constant, working_type(type), {no_value, no_value, no_value},
                         numerics::working_bits(type, bits));
  return cast(wide, type);
}

Value Graph::position() { return add(Op::Position, DType::Int64, {no_value, no_value, no_value}); }
Value Graph::length() { return add(Op::Length, DType::Int64, {no_value, no_value, no_value}); }

Value Graph::widen(Value value) {
  const DType wide = working_type(nodes_[value].type);
  if (wide == nodes_[value].type) return value;
  return add(Op::Cast, wide, {value, no_value, no_value});
}

Value Graph::round_to_narrow_float(Value wide, DType type) {
  if (size_of(nodes_[wide].type) == 4 && !is_float(nodes_[wide].type)) {
    wide = cast(wide, DType::Int64);
  }
  const Value single = size_of(nodes_[wide].type) == 8
                           ? add(Op::RoundToOdd, DType::Float32, {wide, no_value, no_value})
                           : cast(wide, DType::Float32);
  return add(Op::Cast, type, {single, no_value, no_value});
}

Value Graph::saturate_to_narrow_integer(Value wide, DType type) {
  const auto bound = [&](std::uint64_t bits) {
    return constant_bits(DType::Int32, numerics::working_bits(type, bits));
  };
  const Value integer = cast(wide, DType::Int32);
  const Value raised = map(Op::Max, integer, bound(numerics::lowest_bits(type)));
  return cast(map(Op::Min, raised, bound(numerics::highest_bits(type))), type);
}

Value Graph::cast(Value value, DType type) {
  if (nodes_[value].type == type) return value;
  if (is_float8(type)) {
    fail(ErrorKind::InvalidType, "{} is for input only; use float16 or a wider type",
         to_string(type));
  }
  const Value wide = widen(value);
  const DType from = nodes_[wide].type;
  if (from == type) return wide;
  if (working_type(type) == type) return add(Op::Cast, type, {wide, no_value, no_value});
  if (is_float(type)) return round_to_narrow_float(wide, type);
  if (is_float(from)) return saturate_to_narrow_integer(wide, type);
  return add(Op::Cast, type, {cast(wide, DType::Int32), no_value, no_value});
}

Value Graph::map(Op op, Value a) {
  ensure(op >= Op::Neg && op <= Op::Not, "the op does not take one operand");
  const DType type = nodes_[a].type;
  check_operand(op, type);
  return cast(add(op, working_type(type), {widen(a), no_value, no_value}), type);
}

Value Graph::map(Op op, Value a, Value b) {
  ensure(op >= Op::Add && op <= Op::LessEqual, "the op does not take two operands");
  const DType type = nodes_[a].type;
  check_same_type(to_string(op), type, nodes_[b].type);
  check_operand(op, type);
  const std::array args{widen(a), widen(b), no_value};
  if (is_comparison(op)) return add(op, DType::Bool, args);
  return cast(add(op, working_type(type), args), type);
}

Value Graph::select(Value condition, Value a, Value b) {
  if (nodes_[condition].type != DType::Bool) {
    fail(ErrorKind::InvalidType, "a condition must be bool, not {}; compare or cast it",
         to_string(nodes_[condition].type));
  }
  const DType type = nodes_[a].type;
  check_same_type("where", type, nodes_[b].type);
  return cast(add(Op::Select, working_type(type), {condition, widen(a), widen(b)}), type);
}

std::array<Value, numerics::max_fields> Graph::fold(Combiner combiner,
                                                    std::span<const Value> fields) {
  const int count = numerics::field_count(combiner);
  ensure(std::ssize(fields) == count, "a fold needs one value per field");
  const DType type = working_type(nodes_[fields[0]].type);
  std::array<Value, numerics::max_fields> values{no_value, no_value, no_value};
  for (int i = 0; i < count; ++i) {
    ensure(nodes_[fields[i]].type == numerics::field_type(combiner, type, i),
           "a fold's fields must have the combiner's types");
    values[i] = fields[i];
  }
  const Value whole = add(Op::Fold, type, values, static_cast<std::uint64_t>(combiner));
  for (int i = 0; i < count; ++i) {
    values[i] = add(Op::Field, nodes_[fields[i]].type, {whole, no_value, no_value}, i);
  }
  return values;
}

Value Graph::fold(Combiner combiner, Value value) { return fold(combiner, {&value, 1})[0]; }

Value Graph::import(const Graph& source, Value value, std::vector<Value>& copies) {
  std::vector<bool> needed(value + 1);
  needed[value] = true;
  for (Value v = value; v >= 0; --v) {
    if (!needed[v] || copies[v] != no_value) continue;
    for (const Value arg : source[v].args) {
      if (arg != no_value) needed[arg] = true;
    }
  }
  for (Value v = 0; v <= value; ++v) {
    if (!needed[v] || copies[v] != no_value) continue;
    Node node = source[v];
    ensure(node.op != Op::Input, "an imported graph's input has no replacement");
    for (Value& arg : node.args) {
      if (arg != no_value) arg = copies[arg];
    }
    copies[v] = add(node.op, node.type, node.args, node.immediate);
  }
  return copies[value];
}

}  // namespace treefold::plan
