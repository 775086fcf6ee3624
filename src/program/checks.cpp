#include "program/checks.hpp"

#include <algorithm>

#include "core/axes.hpp"
#include "core/memory.hpp"
#include "numerics/types.hpp"
#include "treefold/plan.hpp"

namespace treefold::program {
namespace {

using numerics::is_float8;

constexpr ErrorKind bad_argument = ErrorKind::InvalidArgument;
constexpr ErrorKind bad_type = ErrorKind::InvalidType;

template <typename Field, typename T>
constexpr bool holds = std::is_same_v<Field, T> || std::is_same_v<Field, std::optional<T>>;

std::string title(const Function& function) {
  if (function.opcode == Opcode::Alias) return "an assignment";
  return fmt::format("'{}'", function.name);
}

/// For an error message: what a parameter of this kind wants. Empty if the term is that.
std::string_view unmet_need(ParameterKind kind, const Term& term) {
  const auto* literal = std::get_if<Literal>(&term);
  const bool is_integer = literal != nullptr && literal->integer();
  switch (kind) {
    case ParameterKind::Integer: return is_integer ? "" : "an integer";
    case ParameterKind::Integers:
      return is_integer || std::holds_alternative<Integers>(term) ? "" : "an integer or a list";
    case ParameterKind::Real: return literal != nullptr && literal->real() ? "" : "a number";
    case ParameterKind::Flag: return literal != nullptr && literal->flag() ? "" : "true or false";
    case ParameterKind::Type: return std::holds_alternative<Word>(term) ? "" : "a type such as f32";
    case ParameterKind::Word: return std::holds_alternative<Word>(term) ? "" : "a word";
    case ParameterKind::Tensor: break;
  }
  return "";
}

void check_argument(const Module& module, const Function& function, Argument& argument) {
  const ParameterKind kind = kind_of(argument.parameter);
  if (const auto need = unmet_need(kind, argument.term); !need.empty()) {
    fail_at(argument.location, bad_argument, "'{}' must be {}", argument.parameter, need);
  }
  if (kind == ParameterKind::Type) {
    at(argument.location, [&] { return parse_type(std::get<Word>(argument.term).text); });
  }
  const bool takes_literal = is_map(function.opcode) && argument.parameter != "condition";
  const bool is_literal = std::holds_alternative<Literal>(argument.term);
  if (kind == ParameterKind::Tensor && !(takes_literal && is_literal)) {
    resolve_tensor(module, argument);
  }
}

std::string_view parameter_for(const Function& function, const Argument& argument,
                               std::size_t position) {
  const auto& parameters = function.parameters;
  if (argument.keyword.empty()) {
    if (position < parameters.size()) return parameters[position];
    fail_at(argument.location, bad_argument, "{} has too many arguments; it takes {}",
            title(function), parameters.size());
  }
  const auto found = std::ranges::find(parameters, argument.keyword);
  if (found != parameters.end()) return *found;
  std::string known;
  for (const auto parameter : parameters) known.append(known.empty() ? "" : ", ").append(parameter);
  fail_at(argument.location, bad_argument, "{} has no parameter '{}'; it has {}", title(function),
          argument.keyword, known);
}

void bind_arguments(const Module& module, Statement& statement) {
  const Function& function = *statement.function;
  auto& arguments = statement.arguments;
  for (Argument& argument : arguments) argument.parameter = {};
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    Argument& argument = arguments[i];
    if (i > 0 && argument.keyword.empty() && !arguments[i - 1].keyword.empty()) {
      fail_at(argument.location, bad_argument,
              "an argument without a name follows one with a name");
    }
    const std::string_view parameter = parameter_for(function, argument, i);
    if (statement.find(parameter) != nullptr) {
      fail_at(argument.location, bad_argument, "'{}' is given twice", parameter);
    }
    argument.parameter = parameter;
    check_argument(module, function, argument);
  }
  for (int i = 0; i < function.required; ++i) {
    if (statement.find(function.parameters[i]) != nullptr) continue;
    fail_at(statement.location, bad_argument, "{} needs the argument '{}'", title(function),
            function.parameters[i]);
  }
}

const TensorSpec& spec_of(const Module& module, const Statement& statement,
                          std::string_view parameter) {
  return module.values[statement.tensor(parameter).value()].spec;
}

/// The one type of the tensors `x` and `y`.
DType operand_type(const Module& module, const Statement& statement) {
  const auto x = statement.tensor("x");
  const auto y = statement.tensor("y");
  if (!x && !y) {
    if (const auto type = statement.type("dtype")) return *type;
    fail(bad_type, "{} has only literals, which have no type; give one a type, as in cast(1, f32)",
         title(*statement.function));
  }
  const DType type = module.values[x ? *x : *y].spec.dtype;
  if (x && y && module.values[*y].spec.dtype != type) {
    fail(bad_type, "{} mixes {} and {}; cast one side, as in cast(x, {})",
         title(*statement.function), short_name(type), short_name(module.values[*y].spec.dtype),
         short_name(type));
  }
  return type;
}

void check_takes(const Function& function, DType type) {
  if (is_float8(type) && function.opcode != Opcode::Cast) {
    fail(bad_type, "{} cannot take {}; cast it to a wider float first", title(function),
         short_name(type));
  }
  std::string_view need;
  if (function.takes == Takes::Numbers && type == DType::Bool) need = "numbers";
  if (function.takes == Takes::Floats && !is_float(type)) need = "floats";
  if (function.takes == Takes::Bools && type != DType::Bool) need = "bools";
  if (function.takes == Takes::Words && type != DType::UInt64) need = "u64";
  if (!need.empty()) {
    fail(bad_type, "{} takes {}, not {}; add a cast", title(function), need, short_name(type));
  }
}

TensorSpec infer_map(const Module& module, Statement& statement) {
  const DType type = statement.operand_type = operand_type(module, statement);
  check_takes(*statement.function, type);
  if (statement.opcode() == Opcode::Where) {
    const DType condition = spec_of(module, statement, "condition").dtype;
    if (condition != DType::Bool) {
      fail(bad_type, "the condition of 'where' must be bool, not {}", short_name(condition));
    }
  }
  TensorSpec result{statement.type("dtype").value_or(type), {}};
  refuse_float8(result.dtype, "the result of a cast", {});
  if (statement.opcode() == Opcode::Formula && statement.type("dtype") && !is_float(result.dtype)) {
    fail(bad_type, "{} gives floats, not {}", title(*statement.function), short_name(result.dtype));
  }
  if (is_comparison(statement.opcode())) result.dtype = DType::Bool;
  for (const ValueId value : statement.reads()) {
    result.shape = broadcast_shapes(result.shape, module.shape_of(value));
  }
  return result;
}

void check_literals(const Statement& statement) {
  for (const Argument& argument : statement.arguments) {
    const auto* literal = std::get_if<Literal>(&argument.term);
    if (literal == nullptr || literal->fits(statement.operand_type)) continue;
    fail_at(argument.location, bad_type, "{} is not a value of {}, the type that it must take here",
            literal->text, short_name(statement.operand_type));
  }
}

TensorSpec infer_slice(const Module& module, const Statement& statement) {
  TensorSpec result = spec_of(module, statement, "x");
  const auto [axis, start, length] = slice_range(module, statement);
  const std::int64_t size = result.shape[axis];
  if (start < 0 || length < 0 || start > size || length > size - start) {
    fail(bad_argument, "a slice of length {} from {} does not fit axis {} of shape {}", length,
         start, axis, to_string(result.shape));
  }
  result.shape[axis] = length;
  return result;
}

TensorSpec infer_reshape(const Module& module, const Statement& statement) {
  const TensorSpec& x = spec_of(module, statement, "x");
  const Dims asked = statement.integers("shape").value();
  const std::int64_t count = element_count(x.shape);
  if (std::ranges::count_if(asked, [](std::int64_t length) { return length < 0; }) > 1) {
    fail(bad_argument, "shape {} has several negative lengths; only one may be -1",
         to_string(asked));
  }
  Dims shape = asked;
  if (auto* open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = count / std::max<std::int64_t>(element_count(shape), 1);
  }
  if (element_count(shape) != count) {
    fail(bad_argument, "shape {} has {} elements, which cannot take the shape {}",
         to_string(x.shape), count, to_string(asked));
  }
  return {x.dtype, shape};
}

TensorSpec infer_positions(const Statement& statement) {
  const TensorSpec result{DType::UInt64, statement.integers("shape").value()};
  result.bytes();  // Throws if a length is negative, or the size too large.
  return result;
}

TensorSpec infer_all_reduce(const Module& module, const Statement& statement) {
  const TensorSpec& x = spec_of(module, statement, "x");
  check_takes({.name = "all_reduce", .opcode = Opcode::AllReduce, .takes = Takes::Numbers},
              x.dtype);
  if (module.declares_chips) {
    fail(bad_argument, "a program with 'chips' spells an all-reduce as additions of its partials");
  }
  const std::int64_t chips = statement.integer("chips").value();
  if (chips < 1 || chips > max_chips) {
    fail(bad_argument, "an all-reduce cannot have {} chips; use 1 to {}", chips, max_chips);
  }
  const std::string_view order = statement.word("order").value();
  if (order != "tree" && order != "chain") {
    fail(bad_argument, "'{}' is not an order; use tree or chain", order);
  }
  const DType accumulate = statement.type("accumulate").value();
  const bool widens = is_float(x.dtype) && is_float(accumulate) && size_of(accumulate) >= 4 &&
                      size_of(accumulate) > size_of(x.dtype);
  if (accumulate != x.dtype && !widens) {
    fail(bad_type, "{} cannot be added in {}; use its own type or a wider float",
         short_name(x.dtype), short_name(accumulate));
  }
  return x;
}

std::vector<TensorSpec> infer(const Module& module, Statement& statement) {
  switch (statement.opcode()) {
    case Opcode::Positions: return {infer_positions(statement)};
    case Opcode::Slice: return {infer_slice(module, statement)};
    case Opcode::Reshape: return {infer_reshape(module, statement)};
    case Opcode::AllReduce: return {infer_all_reduce(module, statement)};
    case Opcode::Reduce:
      return infer_results(statement.function->reduction, stand_in(spec_of(module, statement, "x")),
                           reduce_options(module, statement));
    default: return {infer_map(module, statement)};
  }
}

}  // namespace

std::vector<TensorSpec> check_statement(const Module& module, Statement& statement) {
  bind_arguments(module, statement);
  auto results = at(statement.location, [&] { return infer(module, statement); });
  if (is_map(statement.opcode())) check_literals(statement);
  return results;
}

ValueId resolve_tensor(const Module& module, Argument& argument) {
  if (const auto* word = std::get_if<Word>(&argument.term)) {
    const auto found = module.names.find(word->text);
    if (found == module.names.end()) {
      fail_at(argument.location, bad_argument, "'{}' is not defined above", word->text);
    }
    argument.term = found->second;
  }
  if (const auto* value = std::get_if<ValueId>(&argument.term)) return *value;
  fail_at(argument.location, bad_argument, "'{}' must be a tensor", argument.parameter);
}

void refuse_float8(DType type, std::string_view role, Location location) {
  if (!is_float8(type)) return;
  fail_at(location, bad_type, "{} is for inputs only, and cannot be {}", short_name(type), role);
}

TensorView stand_in(const TensorSpec& spec) {
  // Far from 0, so that no slice of it is null either.
  const void* const nowhere = advance(nullptr, std::int64_t{1} << 62);
  return TensorView::contiguous(nowhere, spec.dtype, spec.shape);
}

ReduceOptions reduce_options(const Module& module, const Statement& statement) {
  ReduceOptions options;
  for_each_option(options, [&]<typename Field>(const OptionInfo& option, Field& field) {
    const std::string_view name = option.program_name;
    if (statement.find(name) == nullptr) return;
    if constexpr (holds<Field, TensorView>) {
      field = stand_in(spec_of(module, statement, name));
    } else if constexpr (holds<Field, Axes>) {
      field = statement.integers(name).value();
    } else if constexpr (holds<Field, DType>) {
      const DType value = statement.type(name).value();
      field = value;
    } else if constexpr (holds<Field, bool>) {
      field = statement.flag(name).value();
    } else if constexpr (holds<Field, double>) {
      const double value = statement.real(name).value();
      field = value;
    } else {
      const std::int64_t value = statement.integer(name).value();
      field = value;
    }
  });
  return options;
}

SliceRange slice_range(const Module& module, const Statement& statement) {
  const auto axis = statement.integer("axis");
  if (!axis) fail(bad_argument, "a slice takes one axis, not a list");
  return {resolve_axis(*axis, spec_of(module, statement, "x").shape),
          statement.integer("start").value(), statement.integer("length").value()};
}

}  // namespace treefold::program
