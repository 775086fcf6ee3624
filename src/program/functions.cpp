#include "program/functions.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "ops/elementwise.hpp"
#include "treefold/tables.hpp"

namespace treefold::program {
namespace {

using graph::Op;

constexpr int comparison_precedence = 3;

Function unary(std::string_view name, Opcode opcode, Takes takes, int precedence = 0) {
  return {name, opcode, {"x"}, 1, takes, precedence, true};
}

Function binary(std::string_view name, Opcode opcode, Takes takes, int precedence = 0) {
  return {name, opcode, {"x", "y"}, 2, takes, precedence, true};
}

Function with_formula(std::string_view name, std::vector<std::string_view> parameters, Takes takes,
                      bool is_composed, Formula formula) {
  const int required = static_cast<int>(parameters.size());
  return {.name = name,
          .opcode = Opcode::Formula,
          .parameters = std::move(parameters),
          .required = required,
          .takes = takes,
          .is_map = true,
          .formula = formula,
          .is_composed = is_composed};
}

/// A function that is one map of the graph.
template <Op op>
Function primitive(std::string_view name, Takes takes = graph::traits_of(op).takes) {
  if (graph::traits_of(op).operands == 1) {
    return with_formula(name, {"x"}, takes, false,
                        [](ops::Term x, ops::Term /*y*/, DType /*result*/) { return x.map(op); });
  }
  return with_formula(name, {"x", "y"}, takes, false,
                      [](ops::Term x, ops::Term y, DType /*result*/) { return x.map(op, y); });
}

template <ops::Term (*function)(ops::Term)>
Function composed(std::string_view name) {
  return with_formula(name, {"x"}, Takes::Floats, true,
                      [](ops::Term x, ops::Term /*y*/, DType /*result*/) { return function(x); });
}

template <ops::Term (*function)(ops::Term, DType)>
Function distribution(std::string_view name) {
  return with_formula(
      name, {"x", "dtype"}, Takes::Words, true,
      [](ops::Term bits, ops::Term /*y*/, DType result) { return function(bits, result); });
}

/// The parameters are those of the Python function of the same name: the op's own, and then the
/// options that many ops share.
Function reduction(Reduction op) {
  const OpInfo& info = op_info(op);
  Function function{.name = info.name,
                    .opcode = Opcode::Reduce,
                    .parameters = {"x"},
                    .required = 1 + info.required,
                    .reduction = op};
  auto& parameters = function.parameters;
  parameters.insert(parameters.end(), info.parameters.begin(), info.parameters.end());
  const ReduceOptions options;
  for_each_option(options, [&](const OptionInfo& option, const auto& /*field*/) {
    const auto own = std::ranges::find(parameters, option.name);
    if (own != parameters.end()) {
      *own = option.program_name;
    } else if (option.use != OptionUse::Parameter) {
      parameters.push_back(option.program_name);
    }
  });
  return function;
}

ParameterKind kind_for(const Axes& /*field*/) { return ParameterKind::Integers; }
ParameterKind kind_for(bool /*field*/) { return ParameterKind::Flag; }
ParameterKind kind_for(std::int64_t /*field*/) { return ParameterKind::Integer; }
ParameterKind kind_for(double /*field*/) { return ParameterKind::Real; }
ParameterKind kind_for(DType /*field*/) { return ParameterKind::Type; }
ParameterKind kind_for(const TensorView& /*field*/) { return ParameterKind::Tensor; }

template <typename Field>
ParameterKind kind_for(const std::optional<Field>& /*field*/) {
  return kind_for(Field{});
}

struct Parameter {
  ParameterKind kind = ParameterKind::Tensor;
  bool per_result = false;
};

/// A parameter that is not listed, such as "x", is a tensor.
Parameter find_parameter(std::string_view name) {
  static const auto table = [] {
    using enum ParameterKind;
    std::map<std::string_view, Parameter> parameters{{"shape", {Integers}},
                                                     {"start", {Integer}},
                                                     {"length", {Integer}},
                                                     {"chips", {Integer}},
                                                     {"order", {Word}}};
    const ReduceOptions options;
    for_each_option(options, [&](const OptionInfo& option, const auto& field) {
      parameters[option.program_name] = {kind_for(field), option.per_result};
    });
    return parameters;
  }();
  const auto found = table.find(name);
  return found == table.end() ? Parameter{} : found->second;
}

std::vector<Function> make_functions() {
  std::vector<Function> functions{
      {"", Opcode::Chips},
      {"", Opcode::Input},
      {"", Opcode::Output},
      unary("", Opcode::Alias, Takes::Anything),
      binary("|", Opcode::Or, Takes::Bools, 1),
      binary("&", Opcode::And, Takes::Bools, 2),
      binary("==", Opcode::Equal, Takes::Anything, comparison_precedence),
      binary("!=", Opcode::NotEqual, Takes::Anything, comparison_precedence),
      binary("<", Opcode::Less, Takes::Numbers, comparison_precedence),
      binary("<=", Opcode::LessEqual, Takes::Numbers, comparison_precedence),
      binary(">", Opcode::Greater, Takes::Numbers, comparison_precedence),
      binary(">=", Opcode::GreaterEqual, Takes::Numbers, comparison_precedence),
      binary("+", Opcode::Add, Takes::Numbers, 4),
      binary("-", Opcode::Sub, Takes::Numbers, 4),
      binary("*", Opcode::Mul, Takes::Numbers, 5),
      binary("/", Opcode::Div, Takes::Numbers, 5),
      unary("-", Opcode::Neg, Takes::Numbers, prefix_precedence),
      unary("~", Opcode::Not, Takes::Bools, prefix_precedence),
      primitive<Op::Abs>("abs"),
      primitive<Op::Sqrt>("sqrt"),
      primitive<Op::Exp>("exp"),
      primitive<Op::Log>("log"),
      primitive<Op::Tanh>("tanh"),
      primitive<Op::Sin>("sin"),
      primitive<Op::Cos>("cos"),
      primitive<Op::Erf>("erf"),
      primitive<Op::Min>("minimum", Takes::Numbers),
      primitive<Op::Max>("maximum", Takes::Numbers),
      primitive<Op::Philox>("philox"),
      with_formula(
          "relu", {"x"}, Takes::Numbers, false,
          [](ops::Term x, ops::Term /*y*/, DType /*result*/) { return max(x, x.like(0)); }),
      composed<ops::rsqrt>("rsqrt"),
      composed<ops::sigmoid>("sigmoid"),
      composed<ops::silu>("silu"),
      composed<ops::gelu>("gelu"),
      composed<ops::gelu_tanh>("gelu_tanh"),
      composed<ops::expm1>("expm1"),
      composed<ops::log1p>("log1p"),
      composed<ops::erfinv>("erfinv"),
      with_formula("pow", {"x", "y"}, Takes::Floats, true,
                   [](ops::Term x, ops::Term y, DType /*result*/) { return ops::pow(x, y); }),
      distribution<ops::uniform>("uniform"),
      distribution<ops::normal>("normal"),
      {"positions", Opcode::Positions, {"shape"}, 1},
      {"where", Opcode::Where, {"condition", "x", "y"}, 3, Takes::Anything, 0, true},
      {"cast", Opcode::Cast, {"x", "dtype"}, 2, Takes::Anything, 0, true},
      {"slice", Opcode::Slice, {"x", "axis", "start", "length"}, 4},
      {"reshape", Opcode::Reshape, {"x", "shape"}, 2},
      {"all_reduce", Opcode::AllReduce, {"x", "chips", "order", "accumulate"}, 4},
  };
  for (const Reduction op : all_ops()) functions.push_back(reduction(op));
  return functions;
}

const std::vector<Function>& functions() {
  static const std::vector<Function> table = make_functions();
  return table;
}

}  // namespace

ParameterKind kind_of(std::string_view parameter) { return find_parameter(parameter).kind; }
bool is_per_result(std::string_view parameter) { return find_parameter(parameter).per_result; }

bool is_map(Opcode opcode) { return function_of(opcode).is_map; }
bool is_comparison(Opcode opcode) {
  return function_of(opcode).precedence == comparison_precedence;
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

const Function& function_of(Opcode opcode) {
  return *std::ranges::find(functions(), opcode, &Function::opcode);
}

std::vector<std::string_view> function_names() {
  std::vector<std::string_view> names;
  for (const Function& function : functions()) {
    if (!function.name.empty() && function.precedence == 0) names.push_back(function.name);
  }
  return names;
}

}  // namespace treefold::program
