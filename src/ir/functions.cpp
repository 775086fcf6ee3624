#include "ir/functions.hpp"

#include <algorithm>
#include <initializer_list>

namespace treefold::ir {
namespace {

Function unary(std::string_view name, Verb verb, Takes takes, int precedence = 0) {
  return {name, verb, {"x"}, 1, takes, precedence};
}

Function binary(std::string_view name, Verb verb, Takes takes, int precedence = 0) {
  return {name, verb, {"x", "y"}, 2, takes, precedence};
}

/// The parameters are those of the Python function of the same name.
Function reduction(Reduction op) {
  Function function{.name = to_string(op), .verb = Verb::Reduce, .required = 1, .reduction = op};
  auto& parameters = function.parameters;
  switch (op) {
    case Reduction::Var:
    case Reduction::Std:
    case Reduction::VarMean: parameters = {"x", "axis", "correction"}; break;
    case Reduction::Norm: parameters = {"x", "axis", "ord"}; break;
    case Reduction::TopK: parameters = {"x", "k", "axis", "largest"}; break;
    case Reduction::Dot: parameters = {"x", "y", "axis"}; break;
    case Reduction::LogProb: parameters = {"x", "ids", "axis"}; break;
    case Reduction::RmsNorm: parameters = {"x", "weight", "eps", "axis"}; break;
    case Reduction::LayerNorm: parameters = {"x", "weight", "bias", "eps", "axis"}; break;
    default: parameters = {"x", "axis"};
  }
  if (op == Reduction::TopK || op == Reduction::Dot || op == Reduction::LogProb) {
    function.required = 2;
  }
  parameters.insert(parameters.end(),
                    {"keepdims", "dtype", "accumulate", "index_dtype", "skip_nan", "where"});
  return function;
}

std::vector<Function> make_functions() {
  std::vector<Function> functions{
      {"", Verb::Chips},
      {"", Verb::Input},
      {"", Verb::Output},
      unary("", Verb::Alias, Takes::Anything),
      binary("|", Verb::Or, Takes::Bools, 1),
      binary("&", Verb::And, Takes::Bools, 2),
      binary("==", Verb::Equal, Takes::Anything, 3),
      binary("!=", Verb::NotEqual, Takes::Anything, 3),
      binary("<", Verb::Less, Takes::Numbers, 3),
      binary("<=", Verb::LessEqual, Takes::Numbers, 3),
      binary(">", Verb::Greater, Takes::Numbers, 3),
      binary(">=", Verb::GreaterEqual, Takes::Numbers, 3),
      binary("+", Verb::Add, Takes::Numbers, 4),
      binary("-", Verb::Sub, Takes::Numbers, 4),
      binary("*", Verb::Mul, Takes::Numbers, 5),
      binary("/", Verb::Div, Takes::Numbers, 5),
      unary("-", Verb::Neg, Takes::Numbers, prefix_precedence),
      unary("~", Verb::Not, Takes::Bools, prefix_precedence),
      unary("abs", Verb::Abs, Takes::Numbers),
      unary("sqrt", Verb::Sqrt, Takes::Floats),
      unary("exp", Verb::Exp, Takes::Floats),
      unary("log", Verb::Log, Takes::Floats),
      unary("tanh", Verb::Tanh, Takes::Floats),
      unary("relu", Verb::Relu, Takes::Numbers),
      unary("gelu_tanh", Verb::GeluTanh, Takes::Floats),
      binary("minimum", Verb::Minimum, Takes::Numbers),
      binary("maximum", Verb::Maximum, Takes::Numbers),
      {"where", Verb::Where, {"condition", "x", "y"}, 3},
      {"cast", Verb::Cast, {"x", "dtype"}, 2},
      {"slice", Verb::Slice, {"x", "axis", "start", "length"}, 4},
      {"reshape", Verb::Reshape, {"x", "shape"}, 2},
      {"matmul", Verb::Matmul, {"x", "y"}, 2},
      {"all_reduce", Verb::AllReduce, {"x", "chips", "order", "accumulate"}, 4},
  };
  for (const Reduction op : all_reductions()) functions.push_back(reduction(op));
  return functions;
}

const std::vector<Function>& functions() {
  static const std::vector<Function> table = make_functions();
  return table;
}

}  // namespace

ParameterKind kind_of(std::string_view parameter) {
  const auto among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, parameter) != names.end();
  };
  if (among({"axis", "shape"})) return ParameterKind::Integers;
  if (among({"start", "length", "k", "chips"})) return ParameterKind::Integer;
  if (among({"correction", "ord", "eps"})) return ParameterKind::Real;
  if (among({"keepdims", "skip_nan", "largest"})) return ParameterKind::Flag;
  if (among({"dtype", "accumulate", "index_dtype"})) return ParameterKind::Type;
  return parameter == "order" ? ParameterKind::Word : ParameterKind::Tensor;
}

const Function* find_function(std::string_view name, bool prefix) {
  if (name.empty()) return nullptr;
  for (const Function& function : functions()) {
    if (function.name == name && (function.precedence == prefix_precedence) == prefix) {
      return &function;
    }
  }
  return nullptr;
}

const Function& function_of(Verb verb) {
  return *std::ranges::find(functions(), verb, &Function::verb);
}

std::vector<std::string_view> function_names() {
  std::vector<std::string_view> names;
  for (const Function& function : functions()) {
    if (!function.name.empty() && function.precedence == 0) names.push_back(function.name);
  }
  return names;
}

}  // namespace treefold::ir
