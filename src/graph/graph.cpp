// Builds graphs: types are lowered here, so that back ends see arithmetic on working types alone.
#include "graph/graph.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "numerics/types.hpp"

namespace treefold::graph {
namespace {

using numerics::is_float8;
using numerics::working_type;

void check_operands(Op op, int count, DType type) {
  const OpTraits& traits = traits_of(op);
  ensure(traits.operands == count, "the op takes another number of operands");
  const bool fits = traits.takes == Takes::Anything ||
                    (traits.takes == Takes::Numbers && type != DType::Bool) ||
                    (traits.takes == Takes::Floats && is_float(type)) ||
                    (traits.takes == Takes::Bools && type == DType::Bool) ||
                    (traits.takes == Takes::Words && type == DType::UInt64);
  if (!fits) {
    fail(ErrorKind::InvalidType, "{} does not take {}; cast it first", traits.name,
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

Value Graph::add(Op op, DType type, const std::vector<Value>& args, std::uint64_t immediate) {
  Node node{.op = op, .type = type, .immediate = immediate};
  node.args.fill(no_value);
  std::ranges::copy(args, node.args.begin());
  return add(node);
}

/// Returns an equal node if there is one. Otherwise it adds this one, with its scope and
/// round worked out.
Value Graph::add(Node node) {
  const auto [place, is_new] =
      known_.try_emplace({node.op, node.type, node.args, node.immediate}, size());
  if (!is_new) return place->second;
  node.scope = node.op == Op::Position ? Scope::Element : Scope::Row;
  node.round = 0;
  for (const Value arg : node.args) {
    if (arg == no_value) continue;
    if (nodes_[arg].scope == Scope::Element) node.scope = Scope::Element;
    node.round = std::max(node.round, nodes_[arg].round);
  }
  if (node.op == Op::Fold) {
    node.scope = Scope::Row;
    node.round = std::max(node.round + 1, earliest_round_);
  }
  nodes_.push_back(node);
  return place->second;
}

Value Graph::input(DType type, Scope scope) {
  const Value value = add(Op::Input, type, {}, inputs_.size());
  nodes_[value].scope = scope;
  inputs_.push_back(value);
  return value;
}

void Graph::output(Value value, Scope scope) {
  ensure(!is_float8(nodes_[value].type), "float8 is for input only");
  outputs_.push_back({value, scope == Scope::Element ? scope : nodes_[value].scope});
}

Value Graph::constant(DType type, double value) {
  return constant_bits(type, numerics::bits_of(type, value));
}

Value Graph::constant_bits(DType type, std::uint64_t bits) {
  const Value wide = add(Op::Constant, working_type(type), {}, numerics::working_bits(type, bits));
  return cast(wide, type);
}

Value Graph::position() { return add(Op::Position, DType::Int64, {}); }
Value Graph::length() { return add(Op::Length, DType::Int64, {}); }

Value Graph::widen(Value value) {
  const DType wide = working_type(nodes_[value].type);
  if (wide == nodes_[value].type) return value;
  return add(Op::Cast, wide, {value});
}

Value Graph::round_to_narrow_float(Value wide, DType type) {
  // Rounding to float32 and then again to `type` could differ from rounding once. So a type that
  // float32 cannot hold, 32-bit integers included, gets there by `RoundToOdd`.
  if (size_of(nodes_[wide].type) == 4 && !is_float(nodes_[wide].type)) {
    wide = cast(wide, DType::Int64);
  }
  const Value single = size_of(nodes_[wide].type) == 8 ? add(Op::RoundToOdd, DType::Float32, {wide})
                                                       : cast(wide, DType::Float32);
  return add(Op::Cast, type, {single});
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
  if (working_type(type) == type) return add(Op::Cast, type, {wide});
  if (is_float(type)) return round_to_narrow_float(wide, type);
  if (is_float(from)) return saturate_to_narrow_integer(wide, type);
  return add(Op::Cast, type, {cast(wide, DType::Int32)});
}

Value Graph::map(Op op, Value a) {
  const DType type = nodes_[a].type;
  check_operands(op, 1, type);
  return cast(add(op, working_type(type), {widen(a)}), type);
}

Value Graph::map(Op op, Value a, Value b) {
  const DType type = nodes_[a].type;
  check_same_type(to_string(op), type, nodes_[b].type);
  check_operands(op, 2, type);
  const std::vector args{widen(a), widen(b)};
  if (traits_of(op).gives_bool) return add(op, DType::Bool, args);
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

Value Graph::select_rarely(Value condition, Value rare, Value usual) {
  const DType type = nodes_[usual].type;
  ensure(nodes_[condition].type == DType::Bool && nodes_[condition].scope == Scope::Row &&
             nodes_[rare].type == type && working_type(type) == type,
         "a rare select takes a bool per row, and two values of one working type");
  return add(Op::Select, type, {condition, rare, usual}, 1);
}

std::vector<Value> Graph::fold(Combiner combiner, std::span<const Value> fields) {
  const int count = numerics::field_count(combiner);
  ensure(std::ssize(fields) == count, "a fold needs one value per field");
  const DType type = working_type(nodes_[fields[0]].type);
  std::vector<Value> values(fields.begin(), fields.end());
  for (int i = 0; i < count; ++i) {
    ensure(nodes_[fields[i]].type == numerics::field_type(combiner, type, i),
           "a fold's fields must have the combiner's types");
  }
  const Value whole = add(Op::Fold, type, values, static_cast<std::uint64_t>(combiner));
  for (int i = 0; i < count; ++i) {
    values[i] = add(Op::Field, nodes_[fields[i]].type, {whole}, i);
  }
  return values;
}

Value Graph::fold(Combiner combiner, Value value) { return fold(combiner, {&value, 1})[0]; }

std::vector<Value> Graph::copy_inputs(const Graph& source) {
  std::vector<Value> copies(source.size(), no_value);
  for (const Value value : source.inputs())
    copies[value] = input(source[value].type, source[value].scope);
  return copies;
}

Value Graph::import(const Graph& source, Value value, std::vector<Value>& copies) {
  if (copies[value] != no_value) return copies[value];
  Node node = source[value];
  ensure(node.op != Op::Input, "an imported graph's input has no replacement");
  for (Value& arg : node.args) {
    if (arg != no_value) arg = import(source, arg, copies);
  }
  return copies[value] = add(node);
}

}  // namespace treefold::graph
