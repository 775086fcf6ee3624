// The operators and functions that a program can call.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ops/term.hpp"
#include "treefold/options.hpp"

namespace treefold::program {

enum class Opcode : std::uint8_t {
  // Declarations.
  Chips,
  Input,
  Output,
  // Element-wise maps.
  Alias,
  Cast,
  Neg,
  Not,
  Add,
  Sub,
  Mul,
  Div,
  And,
  Or,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  Where,
  Formula,  ///< Any function that has a `Function::formula`.
  // The rest.
  Positions,
  Reduce,
  Slice,
  Reshape,
  AllReduce,
};

constexpr bool is_declaration(Opcode opcode) {
  return opcode == Opcode::Chips || opcode == Opcode::Input || opcode == Opcode::Output;
}

/// Whether it works element by element, on operands that are broadcast together.
bool is_map(Opcode opcode);

bool is_comparison(Opcode opcode);

using graph::Takes;

/// How tightly the prefix operators bind; infix ones lie between this and 0.
inline constexpr int prefix_precedence = 6;

/// Adds a map to a graph. A function of one operand is given it twice.
using Formula = ops::Term (*)(ops::Term x, ops::Term y, DType result);

struct Function {
  std::string_view name;  ///< For an operator, its symbol.
  Opcode opcode;
  std::vector<std::string_view> parameters{};  ///< In the order that positional arguments fill.
  int required = 0;                            ///< The leading parameters that must be given.
  Takes takes = Takes::Anything;
  int precedence = 0;  ///< 0 if it is not an operator.
  bool is_map = false;
  Reduction reduction = Reduction::Sum;
  Formula formula = nullptr;
  bool is_composed = false;  ///< Its formula has many maps.
};

/// What a parameter accepts, which follows from its name.
enum class ParameterKind : std::uint8_t { Tensor, Integer, Integers, Real, Flag, Type, Word };
ParameterKind kind_of(std::string_view parameter);

/// Whether a tensor parameter has one element for each result of a reduction.
bool is_per_result(std::string_view parameter);

/// Null if there is none. "-" is the subtraction, unless `prefix` asks for the negation.
const Function* find_function(std::string_view name, bool prefix = false);

/// The function of any opcode but `Formula` and `Reduce`.
const Function& function_of(Opcode opcode);

/// The names that can be called, for messages.
std::vector<std::string_view> function_names();

}  // namespace treefold::program
